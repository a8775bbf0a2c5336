#include "framework/data.hpp"

#include <set>

namespace bench {
namespace {

uint64_t next_background() {
  static uint64_t arrays = 0;
  return (++arrays % 251 + 1) * 0x0101010101010101U;
}

class Messages {
 public:
  Messages(std::vector<Part> sources, std::vector<Part> destinations)
      : sources_(std::move(sources)), destinations_(std::move(destinations)) {}

  void reset() {
    ++round_;
    mark(Marking::Action::erase, destinations_);
    mark(Marking::Action::stamp, sources_);
  }

  int64_t count_wrong() const {
    int64_t wrong = mark(Marking::Action::verify, destinations_) + mark(Marking::Action::verify, sources_);
    mark(Marking::Action::erase, destinations_);
    mark(Marking::Action::erase, sources_);  // they may lie in the array that is swept
    std::set<const char*> swept;
    for (const Part& part : destinations_) {
      if (swept.insert(part.array.data()).second) wrong += part.array.sweep();
    }
    mark(Marking::Action::stamp, sources_);
    return wrong;
  }

 private:
  int64_t mark(Marking::Action action, const std::vector<Part>& parts) const {
    int64_t wrong = 0;
    for (const Part& part : parts) {
      wrong += part.array.mark(action, part.layout, part.key, round_ * 0x85ebca6bU + part.label * 0xc2b2ae35U);
    }
    return wrong;
  }

  std::vector<Part> sources_;
  std::vector<Part> destinations_;
  uint32_t round_ = 0;
};

// Other processes map an allocation with large pages only if it is a multiple of this size. Every method gains alike.
size_t allocated_for(size_t bytes) {
  constexpr size_t kLargePage = 64 << 10;
  return (bytes + kLargePage - 1) / kLargePage * kLargePage;
}

}  // namespace

Array::Array(Device& device, int64_t bytes)
    : device_(&device),
      words_((bytes + 2 * kGuard + 7) / 8),
      background_(next_background()),
      memory_(device.allocate(allocated_for(words_ * 8), Place::device)) {
  sweep();
}

int64_t Array::mark(Marking::Action action, const Layout& layout, const Layout& key, uint32_t seed) const {
  return device_->run(Marking{action, data(), layout, key, seed, background_});
}

int64_t Array::sweep() const {
  return device_->run(Sweep{reinterpret_cast<uint64_t*>(memory_.get()), words_, background_});
}

Check check_of(std::vector<Part> sources, std::vector<Part> destinations) {
  const auto messages = std::make_shared<Messages>(std::move(sources), std::move(destinations));
  return {[messages] { messages->reset(); }, [messages] { return messages->count_wrong(); }};
}

}  // namespace bench
