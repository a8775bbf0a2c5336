// Which ticket an empty message stands for, against a stand-in for MPI that completes receives in any order.
#include "protocols/inbox.hpp"

#include <list>

#include "harness/harness.hpp"
#include "harness/type_model.hpp"

using namespace gpuferry;

namespace {

// A ticket is known by its announced size.
struct Sent {
  Envelope envelope;
  int64_t ticket;  // 0 for a plain message
};

class FakeReceive final : public PostedReceive {
 public:
  using PostedReceive::PostedReceive;

  bool takes(const Envelope& envelope) const {
    return (wanted().peer == MPI_ANY_SOURCE || wanted().peer == envelope.peer) &&
           (wanted().tag == MPI_ANY_TAG || wanted().tag == envelope.tag);
  }

  std::optional<Sent> matched;
  Match::Kind ticket_kind = Match::Kind::near_ticket;
  bool is_complete = false;
  std::optional<int64_t> delivered;

 private:
  void test() override {
    if (is_complete) set_match({matched->envelope, matched->ticket != 0 ? ticket_kind : Match::Kind::plain});
  }
  void deliver(const Announcement* announcement) override {
    delivered = announcement != nullptr ? announcement->bytes : 0;
  }
};

// MPI's matching. Announcements from another node come late.
class World {
 public:
  explicit World(Match::Kind kind) : kind_(kind) {}

  void send(const Sent& message) {
    if (message.ticket != 0) unannounced_.push_back(message);
    if (kind_ == Match::Kind::near_ticket) announce_one();
    for (FakeReceive& receive : receives) {
      if (receive.matched || !receive.takes(message.envelope)) continue;
      receive.matched = message;
      return;
    }
    unexpected.push_back(message);
  }

  void announce_one() {
    if (unannounced_.empty()) return;
    inbox->announce(unannounced_.front().envelope, {unannounced_.front().ticket, nullptr, 0, 0, 0, {}});
    unannounced_.pop_front();
  }

  FakeReceive& post(const Envelope& wanted) {
    FakeReceive& receive = receives.emplace_back(wanted);
    receive.ticket_kind = kind_;
    const auto first = std::find_if(unexpected.begin(), unexpected.end(),
                                    [&](const Sent& message) { return receive.takes(message.envelope); });
    if (first != unexpected.end()) {
      receive.matched = *first;
      unexpected.erase(first);
    }
    inbox->post(receive);
    return receive;
  }

  Engine engine;
  std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>(engine, [](Match::Kind) {});
  std::deque<FakeReceive> receives;
  std::list<Sent> unexpected;

 private:
  Match::Kind kind_;
  std::deque<Sent> unannounced_;
};

}  // namespace

TEST_CASE("a receive that completes early does not take an earlier one's ticket") {
  World world(Match::Kind::near_ticket);
  FakeReceive& first = world.post({MPI_ANY_SOURCE, MPI_ANY_TAG});
  FakeReceive& second = world.post({1, 5});
  world.send({{1, 5}, 100});
  world.send({{1, 5}, 200});
  second.is_complete = true;
  CHECK_FALSE(world.inbox->settle(second));
  first.is_complete = true;
  CHECK(world.inbox->settle(second));
  CHECK((first.delivered == 100 && second.delivered == 200));
}

TEST_CASE("a ticket does not wait for an earlier receive that has matched a third rank") {
  World world(Match::Kind::near_ticket);
  world.post({MPI_ANY_SOURCE, 5});
  FakeReceive& second = world.post({1, 5});
  world.send({{2, 5}, 0});
  world.send({{1, 5}, 100});
  second.is_complete = true;
  CHECK(world.inbox->settle(second));
  CHECK(second.delivered == 100);
}

TEST_CASE("random receives, probes and completions give each ticket to the receive that matched it") {
  for (int seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    harness::Random random(seed);
    const Match::Kind kind = seed % 2 == 0 ? Match::Kind::near_ticket : Match::Kind::far_ticket;
    World world(kind);
    const auto envelope = [&] { return Envelope{random.between(0, 1), random.between(0, 1)}; };
    for (int step = 1; step <= 60; ++step) {
      world.send({envelope(), random.one_in(4) ? 0 : step});
      if (!random.one_in(4))
        world.post(
            {random.one_in(4) ? MPI_ANY_SOURCE : envelope().peer, random.one_in(4) ? MPI_ANY_TAG : envelope().tag});
      if (random.one_in(2)) world.announce_one();
      if (!world.receives.empty()) {
        FakeReceive& any = world.receives[random.between(0, static_cast<int>(world.receives.size()) - 1)];
        any.is_complete = any.matched.has_value();
        world.inbox->settle(any);
      }
      if (world.unexpected.empty() || world.unexpected.front().ticket == 0) continue;
      const Announcement* const probed = world.inbox->peek({world.unexpected.front().envelope, kind});
      REQUIRE((probed == nullptr || probed->bytes == world.unexpected.front().ticket));
    }
    // Nobody waits for them now, so the engine alone must deliver the tickets.
    for (int left = 60; left != 0; --left) world.announce_one();
    for (FakeReceive& receive : world.receives) receive.is_complete = receive.matched.has_value();
    for (int left = 100; left != 0; --left) world.engine.advance();
    for (const FakeReceive& receive : world.receives) {
      if (receive.matched && (receive.matched->ticket != 0 || receive.delivered))
        REQUIRE(receive.delivered == receive.matched->ticket);
    }
  }
}
