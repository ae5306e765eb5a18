#include "rows/cuda/device_table.h"

#include <cstring>

#include "runtime/cuda/lifetime.h"

namespace serried::cuda {

DeviceTable::DeviceTable(const Stream& stream, const Table* table)
    : stream_(stream), table_(table) {
  if (table == nullptr) return;
  Table::Residence& residence = table->residence;
  const std::scoped_lock lock(residence.mutex);
  const bool first = residence.memory == nullptr;
  if (!first && !residence.staging.expired()) release_finished();
  const std::size_t bytes = table->bytes.size();
  memory_ = first ? device_block(stream, bytes) : residence.memory;
  if (!first && residence.staging.expired()) return;

  // An upload that is still under way may be on another stream. Sending the same bytes again is
  // harmless, and needs no wait.
  const std::shared_ptr<void> staging = pinned_block(bytes);
  std::memcpy(staging.get(), table->bytes.data(), bytes);
  const auto send = [&](CUstream on) {
    check(driver().cuMemcpyHtoDAsync(address(memory_.get()), staging.get(), bytes, on),
          "uploading a table");
  };
  if (stream.capturing_graph() == nullptr) {
    send(stream.handle());
    keep_until_done(
        stream, std::make_shared<std::pair<std::shared_ptr<void>, std::shared_ptr<void>>>(staging,
                                                                                          memory_));
    if (first) residence.staging = staging;
  } else {
    // Inside the graph, the upload would be repeated at every replay.
    const RelaxedCapture relaxed;
    send(stream.gpu().side_stream);
    check(driver().cuStreamSynchronize(stream.gpu().side_stream), "uploading a table");
    residence.staging.reset();
  }
  residence.memory = memory_;
}

Source DeviceTable::relocate(Source source) const {
  if (table_ == nullptr) return source;
  const auto move = [&]<class T>(T*& entry) {
    if (entry == nullptr) return;
    entry = static_cast<T*>(pointer(address(memory_.get()) + (reinterpret_cast<CUdeviceptr>(entry) -
                                                              address(table_->bytes.data()))));
  };
  move(source.rows.offsets.data);
  move(source.row_data);
  move(source.row_walks);
  move(source.result_rows);
  return source;
}

Rows DeviceTable::relocate(const Rows& rows) const {
  Source source{};
  source.rows = rows;
  return relocate(source).rows;
}

void DeviceTable::keep() const {
  if (table_ != nullptr) keep_until_done(stream_, memory_);
}

}  // namespace serried::cuda
