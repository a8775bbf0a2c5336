// Both ends of a ticket, with no MPI: two nodes in one process, whose engines are stepped by hand. A process cannot map
// its own device memory, so here `peer` always has to step down.
#include <numeric>

#include "base/counters.hpp"
#include "device/allocation.hpp"
#include "device/copy.hpp"
#include "harness/harness.hpp"
#include "protocols/reader.hpp"
#include "protocols/writer.hpp"

using namespace gpuferry;

namespace {

constexpr bool kIsForStream = false;

constexpr int64_t kBytes = 100'000;
constexpr uint64_t kContext = 7;

Region region_at(const void* address) {
  return {address, kBytes, kBytes, nullptr, place_of(address, kBytes, "a test")};
}

struct DeviceArray {
  std::unique_ptr<void, void (*)(void*)> memory{allocate_for_program(kBytes, GPUFERRY_MEMORY_DEVICE), free_for_program};
  Region region = region_at(memory.get());
};

class Receiving final : public Task {
 public:
  Receiving(LocalNode& node, const Region& region, const Announcement& announcement)
      : reader(node, {*this, region, ready_, 0, 0, is_awaited_, kIsForStream}, announcement, {}, false) {}

  Next advance(Round& round) override {
    if (!reader.advance(round)) return Next::again;
    finish();
    return Next::sleep;
  }

 private:
  SharedFence ready_;
  std::atomic<bool> is_awaited_{true};

 public:
  Reader reader;
};

struct End {
  Engine engine;
  LocalNode node{engine};
};

class Transfer {
 public:
  Transfer(Protocol protocol, Slabs::Sizes sizes) {
    std::iota(sent_.begin(), sent_.end(), 1);
    copy_region(region_at(sent_.data()), from_.region, {}, GPUFERRY_STREAM_NONE);
    NearPlan plan;
    plan.peer = sender.node.connect(receiver.node.address());
    receiver.node.connect(sender.node.address())->find_own_entry(receiver.node.address().token);
    plan.peer->find_own_entry(sender.node.address().token);
    receiver.node.add_inbox(kContext, *inbox_);
    plan.protocol = protocol;
    plan.slabs = sender.node.slabs_of(sizes);
    plan.chunk_size = 8192;
    std::string unused;
    plan.slab = plan.slabs->get(protocol, *from_.region.device(), unused);
    writer = std::make_shared<Writer>(sender.node, from_.region, std::move(plan), nullptr);
    has_room = writer->reserve();
    writer->issue(kContext, {0, 0});
  }

  void receive() {
    receiver.node.collect_announcements();
    reading = std::make_shared<Receiving>(receiver.node, to_.region, inbox_->take({0, 0}));
    receiver.engine.activate(*reading);
  }

  // Steps the engines until `task` is done, or gives up.
  static bool ends(const Task& task, std::initializer_list<End*> present,
                   std::chrono::milliseconds patience = std::chrono::seconds(20)) {
    for (const auto end = Clock::now() + patience; !task.is_done() && Clock::now() < end;) {
      for (End* one : present) one->engine.advance();
    }
    return task.is_done();
  }

  bool has_arrived() {
    std::vector<int> received(sent_.size());
    copy_region(to_.region, region_at(received.data()), {}, GPUFERRY_STREAM_NONE);
    return !reading->result() && received == sent_;
  }

  // Whether the sender has got everything back.
  bool is_over() {
    for (int left = 3; left != 0; --left) sender.engine.advance();
    return !sender.engine.is_busy() && !sender.node.has_readers() && writer.use_count() == 1;
  }

  End sender;
  End receiver;
  std::shared_ptr<Writer> writer;
  std::shared_ptr<Receiving> reading;
  bool has_room = false;

 private:
  std::vector<int> sent_ = std::vector<int>(kBytes / sizeof(int));
  DeviceArray from_;
  DeviceArray to_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>(receiver.engine, nullptr);
};

constexpr std::chrono::milliseconds kAWhile{30};

}  // namespace

TEST_CASE("an offer needs each end only for its own half") {
  Transfer transfer(Protocol::shared, {0, 1 << 20});
  REQUIRE(transfer.has_room);
  REQUIRE(Transfer::ends(*transfer.writer, {&transfer.sender}));
  CHECK(transfer.sender.node.has_readers());
  transfer.receive();
  REQUIRE(Transfer::ends(*transfer.reading, {&transfer.receiver}));
  CHECK(transfer.has_arrived());
  CHECK(transfer.is_over());
}

TEST_CASE("a receiver that waits rings for a sender that is away") {
  Transfer transfer(Protocol::shared, {0, 1 << 20});
  transfer.receive();
  while (transfer.sender.node.board().bell == 0)  // the watchdog ends a case that never rings
    REQUIRE_FALSE(Transfer::ends(*transfer.reading, {&transfer.receiver}, kAWhile));
  REQUIRE(Transfer::ends(*transfer.reading, {&transfer.sender, &transfer.receiver}));
  CHECK(transfer.has_arrived());
}

TEST_CASE("an offer that cannot be mapped is served again through the host, after its send has ended") {
  for (const int64_t host_slab : {0, 16 << 10}) {
    Transfer transfer(Protocol::peer, {1 << 20, host_slab});
    REQUIRE(Transfer::ends(*transfer.writer, {&transfer.sender}));
    transfer.receive();
    REQUIRE(Transfer::ends(*transfer.reading, {&transfer.sender, &transfer.receiver}));
    CHECK(transfer.has_arrived());
    CHECK(transfer.reading->reader.protocol == Protocol::shared);
    CHECK(transfer.is_over());
  }
}

TEST_CASE("without room a message stays until it is matched, and is spilled if its receiver is away") {
  for (const bool is_away : {false, true}) {
    Transfer transfer(Protocol::shared, {0, 16 << 10});
    REQUIRE_FALSE(transfer.has_room);
    CHECK_FALSE(Transfer::ends(*transfer.writer, {&transfer.sender}, kAWhile));
    const int64_t shared_bytes = read_counter("slab.shared_bytes");
    transfer.writer->note_match();
    if (is_away) REQUIRE(Transfer::ends(*transfer.writer, {&transfer.sender}));
    CHECK(read_counter("slab.shared_bytes") == shared_bytes + (is_away ? kBytes : 0));
    transfer.receive();
    REQUIRE(Transfer::ends(*transfer.reading, {is_away ? &transfer.receiver : &transfer.sender, &transfer.receiver}));
    CHECK(transfer.has_arrived());
    CHECK(transfer.is_over());
    CHECK(read_counter("slab.shared_bytes") == shared_bytes);
  }
}

TEST_CASE("a failure at either end ends the other, at any step") {
  for (int steps = 0; steps < 12; ++steps) {
    for (const bool sender_fails : {false, true}) {
      CAPTURE(steps, sender_fails);
      Transfer transfer(Protocol::shared, {0, 16 << 10});
      transfer.receive();
      for (int left = steps; left != 0; --left) (left % 2 == 0 ? transfer.sender : transfer.receiver).engine.advance();
      Task& failing = sender_fails ? static_cast<Task&>(*transfer.writer) : *transfer.reading;
      failing.note_failure({GPUFERRY_ERROR_DEVICE, "a fault"});
      (sender_fails ? transfer.sender : transfer.receiver).engine.activate(failing);
      REQUIRE(Transfer::ends(*transfer.reading, {&transfer.sender, &transfer.receiver}));
      REQUIRE(Transfer::ends(*transfer.writer, {&transfer.sender}));
      CHECK(transfer.reading->result().has_value());
      CHECK(transfer.writer->result().has_value() == sender_fails);
    }
  }
}
