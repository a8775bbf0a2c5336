#include "stress/endpoint.hpp"

using namespace harness;

namespace stress {
namespace {

// The dense layout is the most likely.
size_t random_layout(Random& random) { return random.pick<size_t>({0, 0, 1, 2, 3}); }

// Thresholds are powers of two.
size_t random_size(Random& random, int largest_log2) {
  const int power = 1 << random.between(0, largest_log2);
  return static_cast<size_t>(random.one_in(2) ? power + random.between(-1, 1) : random.between(0, power));
}

}  // namespace

Endpoint::Endpoint(const Traffic& its_traffic, size_t tickets_above, Workspace& its_workspace,
                   gpuferry_stream its_stream, int64_t seed)
    : traffic(its_traffic),
      workspace(its_workspace),
      stream(its_stream),
      random(seed_of(world_rank(), 0) + seed * 1024),
      tickets_above_(tickets_above) {
  MPI_Comm_rank(traffic.comm, &rank);
  MPI_Comm_size(traffic.comm, &ranks);
}

Message Endpoint::draw_message(Random& script, int source, int dest, int tag) const {
  const size_t layout = random_layout(script);
  const size_t unit = workspace.layouts()[layout].size;
  const size_t size = script.one_in(8) ? 0 : random_size(script, traffic.largest_log2);
  const size_t bytes = (size + script.between(0, 1) * (unit - 1)) / unit * unit;
  const auto seed = static_cast<uint64_t>(script.between(0, 1 << 30));
  return {source,
          dest,
          tag,
          layout,
          bytes,
          seed,
          script.one_in(2) && !is_plain(source),
          traffic.is_under_drop_in() && script.one_in(6)};
}

bool Endpoint::is_ticket(const Message& message) const {
  return message.is_from_device && message.bytes > tickets_above_ && !message.is_buffered && !is_plain(message.dest);
}

Slot Endpoint::take_slot(const Layout& layout, size_t bytes, const Bytes& contents, bool is_on_device) {
  gpuferry_memory kind = is_on_device || random.one_in(3) ? kDevice : random.pick(memory_kinds());
  if (traffic.is_under_drop_in() && !is_on_device && random.one_in(3)) kind = kHost;
  const bool derived = layout.extent != 1;
#ifdef MPICH
  // MPICH 5 over UCX leaks a buffer for each receive from MPI_ANY_SOURCE that it must unpack.
  if (traffic.is_soak && derived && (kind == kHost || kind == GPUFERRY_MEMORY_PINNED)) kind = kDevice;
#endif
  const bool crawls = derived && traffic.route.name == "direct" && !is_emulated();
  if (crawls || is_plain(rank) || !traffic.route.takes(kind, derived)) kind = kHost;
  return workspace.take(random, kind, layout, bytes, stream, contents);
}

Slot Endpoint::slot_with(const Message& message) {
  return take_slot(workspace.layouts()[message.layout], message.bytes, pattern(message.bytes, message.seed),
                   message.is_from_device);
}

Slot Endpoint::slot_for(size_t bytes, bool may_truncate) {
  const Layout& layout = workspace.layouts()[random_layout(random)];
  if (may_truncate && random.one_in(4))
    return take_slot(layout, random.one_in(4) ? 0 : bytes - std::min(bytes, layout.size));
  return take_slot(layout, bytes + random.pick<size_t>({0, 0, 1, 100, bytes / 4}));
}

gpuferry_stream Endpoint::stream_for(const Slot& slot) {
  if (slot.kind == kHost && random.one_in(2)) return kReady;
  if (!random.one_in(3)) return stream;
  RUNTIME(synchronize, stream);
  return kReady;
}

void Endpoint::check_status(const MPI_Status& status, const Message& message, bool truncated) {
  require(status.MPI_SOURCE == message.source && status.MPI_TAG == message.tag, "the wrong message was matched");
  require(truncated || count_in(status, MPI_CHAR) == static_cast<int>(message.bytes), "the status has a wrong count");
  require(!is_cancelled(status), "a matched receive is said to be cancelled");
  ++checked;
}

void Endpoint::check_received(int code, const MPI_Status& status, const Message& message, const Slot& slot) {
  const bool truncated = message.bytes > slot.capacity();
  if (!truncated) OK(code);
  require(!truncated || code == GPUFERRY_ERROR_TRUNCATED, "a truncation went unreported");
  check_status(status, message, truncated);
  if (truncated) return;
  workspace.expect(slot, pattern(message.bytes, message.seed));
  // A later call must not be what delivers the data. An empty message has not waited for the stream.
  if (message.bytes != 0 && random.one_in(2)) workspace.check(slot);
}

void Endpoint::check_sent(int code, const Message& message, const Slot& slot) {
  OK(code);
  ++checked;
  // The buffer is ours again, so a transfer that still reads it shows.
  if (slot.layout->extent != 1 || slot.kind == kHost || message.bytes == 0) return;
  RUNTIME(queue_fill, stream, slot.address, 0, message.bytes);
  RUNTIME(synchronize, stream);
  workspace.expect(slot, filled(message.bytes, 0));
}

}  // namespace stress
