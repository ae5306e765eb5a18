// What one block does for a long row after each pass over its tiles.
#pragma once

#include "ops/sample/cuda/tiles.cuh"

namespace serried::cuda {

template <class Real>
struct LongRowStorage {
  WholeBlock::Storage crew;
  Real folded_maxima[2 * kMostBoundedK];
  Queue<uint32_t, kTileCandidates> groups;
  uint32_t candidates;
};

template <class Element, bool kWalked>
class LongRow {
 public:
  using Real = RealFor<Element>;
  using Row = Logits<Element, kWalked>;

  LongRow(const SampleScratch<Real>& scratch, LongRowStorage<Real>& storage, Listed entry,
          const Row& logits)
      : storage_(storage),
        block_{storage.crew},
        logits_(logits),
        tiles_(entry.tickets),
        peaks_(as_global(scratch.peaks + entry.first_ticket)),
        summaries_(as_global(scratch.summaries + entry.first_ticket)),
        masses_(as_global(scratch.masses + int64_t{entry.first_ticket} * kTileChunks)),
        list_(scratch, entry) {}

  /// The k-th largest of any groups' maxima bounds the top k. Lists all values that pass it.
  [[nodiscard]] LongRowState<Real> collect_top_k(Rule<Real> rule) const {
    const uint32_t folds = ceil_div<uint32_t>(2 * rule.top_k, kBlockThreads);
    __syncthreads();
    for (uint32_t fold = 0; fold < folds; ++fold) {
      Real best = -infinity<Real>();
      WholeBlock::fold<kTileLoads>(
          ceil_div(tiles_ - fold, folds) * kBlockThreads,
          [&](uint32_t i) { return own_maximum(fold + i / kBlockThreads * folds); }, best,
          [&](Real x) { best = greater_or_nan(best, x); });
      storage_.folded_maxima[fold * kBlockThreads + thread_index()] = best;
    }
    if (thread_index() == 0) storage_.groups.pushed = storage_.candidates = 0;
    const CrewItems<kBlockThreads, Adjacent<Real, 1>> folded{
        block_, {storage_.folded_maxima}, folds * kBlockThreads};
    rule.peak = folded.peak();
    if (!rule.can_draw()) return {rule, {}, 0};
    const auto one = [](Real) { return uint64_t{1}; };
    const Real lower =
        greater(folded.reach(-infinity<Real>(), one, rule.top_k).value, rule.floor());

    WholeBlock::for_each<kTileLoads>(
        tiles_ * kBlockThreads, [&](uint32_t group) { return own_maximum(group / kBlockThreads); },
        [&](Real x, uint32_t group) {
          if (x >= lower) storage_.groups.push(group);
        });
    __syncthreads();
    const Window<Real> window{rule.peak, lower};
    if (storage_.groups.size() < storage_.groups.pushed) return {rule, window, kHighest<uint32_t>};
    const auto index_of = [&](uint32_t i) {
      return index_in_group<Element>(storage_.groups.items[i / kWarp], i % kWarp);
    };
    WholeBlock::for_each<Row::kLoads>(
        storage_.groups.size() * kWarp,
        [&](uint32_t i) { return logits_[lesser(index_of(i), logits_.length - 1)]; },
        [&](Real x, uint32_t i) {
          if (x < lower || index_of(i) >= logits_.length) return;
          const uint32_t place = atomicAdd(&storage_.candidates, 1);
          if (place < list_.capacity) list_.items[place] = {x, index_of(i)};
        });
    __syncthreads();
    return {rule, window, storage_.candidates};
  }

  /// For the second pass. All that top_k keeps lies in it, or else top_p's cutoff.
  [[nodiscard]] LongRowState<Real> find_window(Rule<Real> rule) const {
    constexpr Real kSlack = 1.0 / 16;  // of a step, for rounding
    rule.peak = CrewItems<kBlockThreads, Adjacent<Real, 4>>{block_, {peaks_}, tiles_}.peak();
    const Window<Real> none{-infinity<Real>(), infinity<Real>()};
    if (!rule.can_draw() || summary_for(rule, logits_.length) == Summary::peak)
      return {rule, none, 0};

    const GapSteps<Real> steps(rule.peak, rule.coldness);
    uint64_t running[kOwnSteps];
    const uint64_t total = weigh_steps(rule, steps, running);
    const auto steps_short_of = [&](uint64_t target) {
      uint64_t own = 0;
#pragma unroll
      for (const uint64_t through : running) own += through < target ? 1 : 0;
      return static_cast<Real>(static_cast<int>(WholeBlock::sum(own)));
    };
    const auto below = [&](Real step) {
      const Real value = steps.value_at(step + 1 + kSlack);
      return step < kGapSteps ? greater(value, rule.floor()) : rule.floor();
    };
    if (rule.top_k > 0) return {rule, {rule.peak, below(steps_short_of(rule.top_k))}, 0};

    // The masses within a step differ by at most this factor. So do the odds of top_p's share.
    constexpr double kSpread = 1 + (1 + 3 * kSlack) / kStepsPerGap;
    const auto step_with_odds = [&](double factor) {
      Rule<Real> other = rule;
      other.share = rule.share * factor / (rule.share * factor + (1 - rule.share));
      return steps_short_of(other.needed(total));
    };
    const Real upper = steps.value_at(step_with_odds(1 / kSpread) - kSlack);
    if (!rule.passes_min_p(upper)) return {rule, none, 0};
    return {rule, {upper, lesser(below(step_with_odds(kSpread)), upper)}, 0};
  }

  /// Gives the token and the kept mass. If the window has missed the cutoff or has overflowed, the
  /// block starts again on the whole row.
  [[nodiscard]] Located draw(const LongRowState<Real>& state) const {
    Rule<Real> rule = state.rule;
    if (state.candidates <= list_.capacity) {
      const CandidateItems<Real> candidates{{block_, {list_.items}, state.candidates}};
      if (rule.top_k == 0) {
        sampling::LastKept<Real> last;
        if (settle_window(state, candidates, last)) return draw_by_chunks(rule, last);
      } else if (state.candidates >= rule.top_k || state.window.lower == rule.floor()) {
        if (state.candidates <= rule.top_k) rule.top_k = 0;
        return sampling::draw(candidates, rule);
      }
    }
    return sampling::draw(CrewItems<kBlockThreads, Row>{block_, logits_, logits_.length}, rule);
  }

 private:
  static constexpr int kTileLoads = 16;
  static constexpr int kCandidateLoads = CandidateItems<Real>::kLoads;

  /// A thread's maximum of a tile is that of its own group.
  [[nodiscard]] Real own_maximum(uint32_t tile) const {
    return summaries_[tile].maxima[thread_index()];
  }

  /// A step weighs its count for top_k, and else the most mass that it can have. Gives the total,
  /// and the `running` sums through this thread's steps.
  uint64_t weigh_steps(const Rule<Real>& rule, const GapSteps<Real>& steps,
                       uint64_t (&running)[kOwnSteps]) const {
    uint32_t counts[kOwnSteps] = {};
    WholeBlock::fold<kTileLoads>(
        tiles_ * kBlockThreads,
        [&](uint32_t i) {
          const uint32_t tile = i / kBlockThreads;
          const Real at = thread_index() - steps.shift_of(peaks_[tile]);
          const bool has_steps = at >= 0 && at < kBlockThreads;
          const uint64_t packed =
              summaries_[tile].counts[has_steps ? static_cast<uint32_t>(at) : 0];
          return has_steps ? packed : 0;
        },
        uint64_t{0},
        [&](uint64_t packed) {
#pragma unroll
          for (int i = 0; i < kOwnSteps; ++i) counts[i] += static_cast<uint16_t>(packed >> 16 * i);
        });
    uint64_t own = 0;
#pragma unroll
    for (int i = 0; i < kOwnSteps; ++i) {
      const int step = thread_index() * kOwnSteps + i;
      const uint64_t each = rule.top_k > 0 ? 1 : rule.mass_at(step * (Real{-1} / kStepsPerGap));
      running[i] = own += counts[i] * each;
    }
    const BlockSums sums = scan_block(own);
#pragma unroll
    for (uint64_t& through : running) through += sums.through_own - own;
    return sums.all;
  }

  /// Finds top_p's cutoff, and adds the candidates that it keeps to their chunks. Says whether the
  /// window was right.
  bool settle_window(const LongRowState<Real>& state, CandidateItems<Real> candidates,
                     sampling::LastKept<Real>& last) const {
    const Rule<Real>& rule = state.rule;
    if (!rule.has_top_p()) return true;
    ChunkMasses own{};
    WholeBlock::fold<4>(
        tiles_ * kTileChunks, [&](uint32_t i) { return masses_[i]; }, ChunkMasses{},
        [&](ChunkMasses more) { own = {own.all + more.all, own.kept + more.kept}; });
    const ChunkMasses whole = WholeBlock::join(own, ChunkMasses{}, [](ChunkMasses masses) {
      return ChunkMasses{warp_sum(masses.all), warp_sum(masses.kept)};
    });
    const uint64_t needed = rule.needed(whole.all);
    if (state.window.is_empty()) return whole.kept <= needed;  // min_p keeps less than top_p
    if (needed <= whole.kept) return false;

    const auto mass = [&](Real x) { return rule.mass(x); };
    uint64_t lacking = needed - whole.kept;
    const bool narrows =
        candidates.count > kComparedItems && candidates.count <= list_.capacity / 2;
    if (narrows ? !narrow(state, candidates, lacking) : lacking > candidates.sum(mass))
      return false;
    last =
        last_before(candidates, sampling::cut_off(candidates, state.window.lower, mass, lacking));
    const Candidate<Real>* items = candidates.values.data;
    for (uint32_t i = thread_index(); i < candidates.count; i += kBlockThreads)
      keep(items[i], last.mass(rule, items[i].value, items[i].index));
    __syncthreads();
    return true;
  }

  /// Cuts the window into a bin for each thread. The candidates above the cutoff's bin are kept,
  /// and those in it are listed anew, behind the old list. Says whether there is such a bin.
  bool narrow(const LongRowState<Real>& state, CandidateItems<Real>& candidates,
              uint64_t& lacking) const {
    const Rule<Real>& rule = state.rule;
    const Window<Real>& window = state.window;
    const Real scale = kBlockThreads / (window.upper - window.lower);
    const auto bin_of = [&](Real x) {
      return static_cast<uint32_t>(lesser(Real{kBlockThreads - 1}, (window.upper - x) * scale));
    };
    const auto binned = [&](uint32_t i) {
      const Real x = list_.items[i].value;
      return Binned{bin_of(x), rule.mass(x)};
    };
    if (thread_index() == 0) storage_.candidates = 0;
    const auto found = block_.find_bin<kCandidateLoads, kBlockThreads>(candidates.count, binned,
                                                                       kBlockThreads, lacking);
    if (found.total < lacking) return false;

    struct Weighed {
      Candidate<Real> item;
      uint64_t mass;
    };
    Candidate<Real>* close = list_.items + candidates.count;
    WholeBlock::for_each<kCandidateLoads>(
        candidates.count,
        [&](uint32_t i) {
          const Candidate<Real> item = list_.items[i];
          const bool is_above = bin_of(item.value) < found.place.value;
          return Weighed{item, rule.mass_if(is_above & rule.passes_min_p(item.value), item.value)};
        },
        [&](Weighed own, uint32_t) {
          keep(own.item, own.mass);
          if (bin_of(own.item.value) == found.place.value)
            close[atomicAdd(&storage_.candidates, 1)] = own.item;
        });
    __syncthreads();
    candidates.values.data = close;
    candidates.count = storage_.candidates;
    lacking -= found.place.before;
    return true;
  }

  void keep(Candidate<Real> item, unsigned long long mass) const {
    if (mass > 0) atomicAdd(&masses_[item.index / kChunk].kept, mass);
  }

  [[nodiscard]] Located draw_by_chunks(const Rule<Real>& rule,
                                       sampling::LastKept<Real> last) const {
    const auto chunk = WholeBlock::find(
        chunk_count(logits_.length), [&](uint32_t i) -> uint64_t { return masses_[i].kept; },
        [&](uint64_t total) { return rule.drawn(total); });
    const uint32_t first = chunk.place.value * kChunk;
    const auto token = WholeBlock::find(
        lesser<uint32_t>(logits_.length - first, kChunk),
        [&](uint32_t i) { return last.mass(rule, logits_[first + i], first + i); },
        [&](uint64_t) { return rule.drawn(chunk.total) - chunk.place.before; });
    return {first + token.place.value, chunk.total};
  }

  LongRowStorage<Real>& storage_;
  WholeBlock block_;
  Row logits_;
  uint32_t tiles_;
  const Real* peaks_;
  const TileSummary<Real>* summaries_;
  ChunkMasses* masses_;
  CandidateList<Real> list_;
};

/// After the first pass it finishes the rows that maxima bound, and after the second the others.
template <class Element, bool kWalked, class Real = RealFor<Element>>
__global__ __launch_bounds__(kBlockThreads, kLongRowBlocks) void sample_long_rows(
    const __grid_constant__ SampleArguments arguments, const SampleScratch<Real> scratch,
    bool is_weighed) {
  __shared__ LongRowStorage<Real> storage;
  await_previous_kernel();
  const sampling::Requests& requests = arguments.requests;
  for (int64_t at = blockIdx.x; at < arguments.long_rows.count(); at += gridDim.x) {
    const Listed entry = arguments.long_rows[at];
    if (entry.tickets == 0) continue;
    const auto logits = Logits<Element, kWalked>::of(requests.source, entry.line);
    const LongRow<Element, kWalked> row(scratch, storage, entry, logits);
    LongRowState<Real> state = scratch.states[at];
    if (!is_weighed) {
      const bool is_bounded = summary_for(state.rule, logits.length) == Summary::maxima;
      state = is_bounded ? row.collect_top_k(state.rule) : row.find_window(state.rule);
      state.is_done = is_bounded;
      if (thread_index() == 0) scratch.states[at] = state;
    }
    if (state.is_done == is_weighed) continue;
    const Located drawn = state.rule.can_draw() ? row.draw(state) : Located{};
    if (thread_index() == 0)
      requests.store(entry.line, state.rule, drawn.index,
                     state.rule.logprob(logits[drawn.index], drawn.total));
  }
}

}  // namespace serried::cuda
