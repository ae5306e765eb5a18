"""PyG's layers over Links. They have PyG's arguments, results and `state_dict`.

Each groups an `edge_index` once, and again after it is written to, and stores no message for each
edge. With an option that needs those, PyG passes the messages, and serried gathers and adds them.
"""

from typing import Any, ClassVar, Optional

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric import nn
from torch_geometric.typing import OptPairTensor, OptTensor
from torch_geometric.utils import is_torch_sparse_tensor, to_edge_index

from serried import _reduce
from serried._filter import expand
from serried._links import Links
from serried._lookup import Lookup
from serried._ragged import Ragged
from serried._scan import softmax
from serried._take import index_select
from serried.torch._aggregation import Aggregation, aggregate, aggregate_rows, is_fused, reduced
from serried.torch._kept_groupings import as_plain, kept_for, may_wait_for

__all__ = ["Aggregation", "GATConv", "GCNConv", "SAGEConv"]

_HOOKED = ("propagate", "message", "aggregate", "edge_update")
_STEPS = ("message", "update", "edge_update")


def _with_loops(edges: Tensor, count: int) -> Tensor:
    loops = torch.arange(count, device=edges.device)
    return torch.cat([edges, loops.expand(2, count)], 1)


def _loops_left_out(edges: Tensor, target: int) -> Tensor:
    """They keep their places, with a target of -1, so that no size depends on the values."""
    ends = [edges[0].long(), edges[1].long()]
    ends[target] = torch.where(ends[0] == ends[1], -1, ends[target])
    return torch.stack(ends)


class _OverLinks:
    """What the layers share. It comes before PyG's class among their bases."""

    _peer: Any
    _orig_propagate: Any
    aggr_module: Any
    explain: bool
    flow: str
    node_dim: int

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would take the base's generated `propagate`, which cannot explain, for its own."""
        self._peer._set_jittable_templates(self, raise_on_error)
        type(self)._orig_propagate = nn.MessagePassing.propagate

    @property
    def _source(self) -> int:
        """Which row of an `edge_index` the messages come from."""
        return 0 if self.flow == "source_to_target" else 1

    def _can_fuse(self, edge_index: Any) -> bool:
        is_list = isinstance(edge_index, Tensor) and not is_torch_sparse_tensor(edge_index)
        if not is_list or edge_index.ndim != 2 or edge_index.shape[0] != 2 or self.explain:
            return False
        hooks = (f"_{step}_forward{when}_hooks" for step in _HOOKED for when in ("_pre", ""))
        own = type(self)
        return (
            is_fused(self.aggr_module)
            and not any(getattr(self, name) for name in hooks)
            and all(getattr(own, step) is getattr(self._peer, step) for step in _STEPS)
            and own.aggregate is _OverLinks.aggregate
        )

    def _grouped(self, edges: Tensor, size: int, rows: int) -> Links:
        return Links.from_edges(edges[self._source], edges[1 - self._source], size, rows)

    def _kept_links(self, edge_index: Tensor, size: int, rows: int) -> Links:
        purpose = "edges", self.flow, size, rows
        return kept_for(
            edge_index, purpose, lambda: self._grouped(as_plain(edge_index), size, rows)
        )

    def _sizes(self, pair: Any, size: Any) -> tuple[int, int] | None:
        """Of the sources and of the targets, or None for a pair that is left to PyG."""
        own = [None if x is None else x.shape[self.node_dim] for x in pair]
        given = [None, None] if size is None else size
        if any(None not in (a, b) and a != b for a, b in zip(own, given, strict=True)):
            return None
        sources, targets = own[0], given[1] if own[1] is None else own[1]
        if sources is None or (self._source == 1 and targets != sources):
            return None
        return sources, sources if targets is None else targets

    def _passed(self, x: Tensor, links: Links, weights: Any, dtype: torch.dtype) -> Tensor:
        """`dtype` is what PyG's weights would have."""
        dtype = torch.promote_types(x.dtype, dtype)
        table = (x.double() if dtype == torch.float64 else x).movedim(self.node_dim, 0)
        return aggregate_rows(self.aggr_module, Lookup(table, links, weights), self.node_dim, dtype)

    def _index_select(self, src: Tensor, index: Tensor) -> Tensor:
        messages: Tensor = index_select(src, as_plain(index), self.node_dim)
        return messages

    def aggregate(
        self,
        inputs: Tensor,
        index: Tensor,
        ptr: Optional[Tensor] = None,  # noqa: UP045 - PyG reads this signature, and knows no `|`
        dim_size: Optional[int] = None,  # noqa: UP045
    ) -> Tensor:
        """Adds up messages that PyG has made."""
        size = int(index.max()) + 1 if dim_size is None else dim_size
        return aggregate(self.aggr_module, inputs, index, ptr, size, self.node_dim)


class _TakesMatrices(_OverLinks):
    """For the layers that PyG can run as a product with a sparse matrix."""

    def message_and_aggregate(self, adj_t: Any, x: Any) -> Tensor:
        """The matrix has a row for each target."""
        if not is_torch_sparse_tensor(adj_t):
            theirs: Tensor = self._peer.message_and_aggregate(self, adj_t, x)
            return theirs
        (targets, sources), weights = to_edge_index(adj_t)
        links = Links.from_edges(sources, targets, adj_t.shape[1], adj_t.shape[0])
        table = x if isinstance(x, Tensor) else x[0]
        return self._passed(table, links, weights, table.dtype)


class GCNConv(_TakesMatrices, nn.GCNConv):  # type: ignore[misc]
    """`torch_geometric.nn.GCNConv`. Without edge weights, the normalisation is kept too."""

    _peer = nn.GCNConv
    # PyG would look for these in the source of a class of this name, and find ours.
    propagate_type: ClassVar = {"x": Tensor, "edge_weight": OptTensor}
    _first: tuple[Links, Any, torch.dtype] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_cached_edge_index" and value is None:  # PyG's way to forget the first graph
            self._first = None
        super().__setattr__(name, value)

    def _looped(self, edges: Tensor, nodes: int) -> Links:
        own = _loops_left_out(edges, 1 - self._source)
        return self._grouped(_with_loops(own, nodes), nodes, nodes)

    def _loop_weights(self, edge_index: Tensor, weights: Tensor, nodes: int) -> Tensor:
        """A node that has loops keeps the weight of its last."""

        def last_loops() -> Tensor:
            sources, targets = as_plain(edge_index).long()
            loops = Links.from_keys(torch.where(sources == targets, sources, -1), nodes, False).ids
            last: Tensor = _reduce.max(loops, empty=-1)
            return last

        last = kept_for(edge_index, ("last loops", nodes), last_loops)
        return torch.where(last < 0, 2.0 if self.improved else 1.0, index_select(weights, last))

    def _normalized(self, links: Links, weights: Ragged | None, real: torch.dtype) -> Ragged:
        degrees = links.lengths.to(real) if weights is None else _reduce.sum(weights, dtype=real)
        scales = degrees.pow(-0.5)
        scales = scales.masked_fill(scales == torch.inf, 0)
        factors = Lookup(scales, links, weights).to_ragged().buffer
        return links.ids.with_values(factors * expand(scales, links.ids).buffer)

    def _graph(self, x: Tensor, edge_index: Tensor, weights: Tensor | None) -> Any:
        """The links, their weights, and the dtype that those have in PyG."""
        nodes, dtype = x.shape[self.node_dim], x.dtype if weights is None else weights.dtype
        real = torch.promote_types(dtype, torch.float32)
        weights = None if weights is None else weights.reshape(-1)
        if self.add_self_loops:
            purpose = "looped", self.flow, nodes
            links = kept_for(edge_index, purpose, lambda: self._looped(as_plain(edge_index), nodes))
        else:
            links = self._kept_links(edge_index, nodes, nodes)
        if not self.normalize:
            return links, weights, torch.bool if weights is None else dtype
        if weights is None:
            # The weights lie in the rows of these very links, and so are kept with them.
            options = "normalized", self.flow, nodes, self.add_self_loops, real
            kept = kept_for(
                edge_index, options, lambda: (links, self._normalized(links, None, real))
            )
            return *kept, dtype
        if self.add_self_loops:
            weights = torch.cat([weights, self._loop_weights(edge_index, weights, nodes)])
        return links, self._normalized(links, links.arrange(weights), real), dtype

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        """As PyG's."""
        if not self._can_fuse(edge_index) or not isinstance(x, Tensor):
            theirs: Tensor = super().forward(x, edge_index, edge_weight)
            return theirs
        graph = self._first or self._graph(x, edge_index, edge_weight)
        if self.cached and self.normalize:
            self._first = graph
        out = self._passed(self.lin(x), *graph)
        return out if self.bias is None else out + self.bias


class SAGEConv(_TakesMatrices, nn.SAGEConv):  # type: ignore[misc]
    """`torch_geometric.nn.SAGEConv`."""

    _peer = nn.SAGEConv
    propagate_type: ClassVar = {"x": OptPairTensor}

    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Tensor:
        """As PyG's."""
        pair = [x, x] if isinstance(x, Tensor) else list(x)
        sizes = self._sizes(pair, size) if self._can_fuse(edge_index) else None
        if sizes is None:
            theirs: Tensor = super().forward(x, edge_index, size)
            return theirs
        if self.project:
            pair[0] = self.lin(pair[0]).relu()
        links = self._kept_links(edge_index, *sizes)
        out: Tensor = self.lin_l(self._passed(pair[0], links, None, torch.bool))
        if self.root_weight and pair[1] is not None:
            out = out + self.lin_r(pair[1])
        if self.normalize:
            out = functional.normalize(out, dim=-1)
        return out


class GATConv(_OverLinks, nn.GATConv):  # type: ignore[misc]
    """`torch_geometric.nn.GATConv`."""

    _peer = nn.GATConv
    propagate_type: ClassVar = {"x": OptPairTensor, "alpha": Tensor}
    edge_updater_type: ClassVar = {"alpha": OptPairTensor, "edge_attr": OptTensor}

    def _looped(
        self, edges: Tensor, loops: int, sizes: tuple[int, int], is_compact: bool
    ) -> tuple[Links, Tensor, Tensor | None]:
        """The links, their edges, and if `is_compact` which given edges were no loops."""
        kept = (edges[0] != edges[1]).nonzero()[:, 0] if is_compact else None
        own = _loops_left_out(edges, 1 - self._source) if kept is None else edges[:, kept]
        own = _with_loops(own, loops)
        return self._grouped(own, *sizes), own, kept

    def _loop_attributes(self, attributes: Tensor, edges: Tensor, loops: int) -> Tensor:
        """`edges` are those of the attributes."""
        fill, shape = self.fill_value, (loops, *attributes.shape[1:])
        if isinstance(fill, str):
            keys = torch.where(edges[0] < 0, -1, edges[1])
            rows = Lookup(attributes, Links.from_keys(keys, loops, False))
            return reduced(rows, fill, attributes.dtype)
        return torch.as_tensor(1.0 if fill is None else fill).to(attributes).expand(shape)

    def _graph(
        self, edge_index: Tensor, attributes: Any, sizes: tuple[int, int], is_listed: bool
    ) -> tuple[Links, Tensor, Tensor | None]:
        """The links, and the edges and attributes in their given order, which is PyG's."""
        if not self.add_self_loops:
            return self._kept_links(edge_index, *sizes), edge_index, attributes
        loops, is_compact = min(sizes), is_listed or may_wait_for(edge_index)
        links, edges, kept = kept_for(
            edge_index,
            ("attended", self.flow, sizes),
            lambda: self._looped(as_plain(edge_index), loops, sizes, is_compact),
        )
        if attributes is None:
            return links, edges, None
        own = attributes if kept is None else index_select(attributes, kept)
        filled = self._loop_attributes(own, edges[:, : own.shape[0]], loops)
        return links, edges, torch.cat([own, filled])

    def _shares(self, links: Links, scores: list[Any], attributes: Tensor | None) -> Ragged:
        sent, drawn = scores
        each = Lookup(sent, links).to_ragged().buffer
        if drawn is not None:
            each = each + expand(drawn, links.ids).buffer
        if attributes is not None:
            mapped = self.lin_edge(attributes[:, None] if attributes.ndim == 1 else attributes)
            own = (mapped.view(-1, self.heads, self.out_channels) * self.att_edge).sum(-1)
            each = each + links.arrange(own).buffer
        shares: Ragged = softmax(
            links.ids.with_values(functional.leaky_relu(each, self.negative_slope))
        )
        return shares

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: Any = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """As PyG's."""
        pair = [x, x] if isinstance(x, Tensor) else list(x)
        sizes = self._sizes(pair, size) if self._can_fuse(edge_index) else None
        if sizes is None or pair[0].ndim != 2:
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        residual = None if self.res is None or pair[1] is None else self.res(pair[1])
        maps = [self.lin_src, self.lin_dst] if self.lin is None else [self.lin] * 2
        shape = -1, self.heads, self.out_channels
        mapped: list[Any] = [maps[0](pair[0]).view(shape), None]
        if pair[1] is not None:
            is_same = pair[1] is pair[0] and self.lin is not None
            mapped[1] = mapped[0] if is_same else maps[1](pair[1]).view(shape)
        scores = [
            None if own is None else (own * attention).sum(-1)
            for own, attention in zip(mapped, (self.att_src, self.att_dst), strict=True)
        ]

        attributes = None if self.lin_edge is None else edge_attr
        links, edges, attributes = self._graph(
            edge_index, attributes, sizes, bool(return_attention_weights)
        )
        shares = self._shares(links, scores, attributes)
        if (
            self.training and self.dropout > 0
        ):  # drawn in PyG's order, so that a seed gives its mask
            mask = functional.dropout(
                shares.buffer.new_ones(edges.shape[1], self.heads), self.dropout
            )
            shares = shares.with_values(shares.buffer * links.arrange(mask).buffer)
        out = self._passed(mapped[0], links, shares, shares.buffer.dtype)

        out = out.reshape(-1, self.heads * self.out_channels) if self.concat else out.mean(1)
        for term in (residual, self.bias):
            out = out if term is None else out + term
        return (out, (edges.clone(), links.restore(shares))) if return_attention_weights else out
