#include "protocols/proxied.hpp"

#include "request/patience.hpp"

namespace gpuferry {
namespace {

constexpr int64_t kMostProxiedBytes = int64_t{256} << 20;
constexpr int64_t kLeastCountedBytes = 256 << 10;

std::atomic<int64_t> proxied_transfers{0};
std::atomic<int64_t> proxied_bytes{0};
std::atomic<bool> is_ending_proxies{false};

void finish_proxied_transfers() {
  is_ending_proxies = true;
  const auto describe = [] { return "transfers to other nodes that were left to a stream"; };
  for (Patience patience; proxied_transfers != 0; patience.pause(describe)) engine().advance();
  engine().advance();  // lets go of their communicators
  is_ending_proxies = false;
}

}  // namespace

Proxied::Proxied(std::shared_ptr<Fabric> fabric, int64_t bytes)
    : fabric_(std::move(fabric)), bytes_(bytes != 0 ? std::max(bytes, kLeastCountedBytes) : 0) {
  at_finalize(FinalStage::transfers, finish_proxied_transfers);
  fabric_->count_pipelines(1);
  ++proxied_transfers;
  proxied_bytes += bytes_;
}

Proxied::~Proxied() {
  fabric_->count_pipelines(-1);
  engine().let_go(std::move(fabric_));
  proxied_bytes -= bytes_;
  --proxied_transfers;
}

bool Proxied::exist() { return proxied_transfers != 0; }

bool Proxied::would_be_too_many(int64_t bytes) { return proxied_bytes + bytes > kMostProxiedBytes; }

// The other ends may keep their graphs for any time, and the driver tells of a graph's end a moment later.
void Proxied::let_leftovers_end() {
  constexpr std::chrono::milliseconds kPatienceWithDriver{2};
  constexpr std::chrono::milliseconds kPatienceWithPeers{500};
  for (const Clock::time_point start = Clock::now(); proxied_transfers != 0; std::this_thread::yield()) {
    engine().advance();
    if (Clock::now() - start > (live_graphs != 0 ? kPatienceWithDriver : kPatienceWithPeers)) return;
  }
}

bool Proxied::is_finalizing() { return is_ending_proxies; }

}  // namespace gpuferry
