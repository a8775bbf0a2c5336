#include "drop_in.hpp"

#include "device/place.hpp"
#include "guard.hpp"
#include "ops/collectives/unsigned_order.hpp"
#include "ops/drop_in/agreement.hpp"
#include "ops/drop_in/completion.hpp"
#include "ops/drop_in/empty_sends.hpp"
#include "ops/drop_in/host_receives.hpp"
#include "ops/drop_in/world.hpp"
#include "ops/probe.hpp"

using namespace gpuferry;

namespace {

template <class Body>
int raising_on(const char* call, MPI_Comm comm, Body body) {
  return mpi_class_of(static_cast<gpuferry_error>(capi::guarded_blaming(call, comm, body)));
}

// With a bad setting there are no tickets, and the first call that has a buffer says why.
int start_drop_in() {
  try {
    load_profile_settings();
  } catch (const Error&) {
    return MPI_SUCCESS;
  }
  return raising_on("MPI_Init", MPI_COMM_WORLD, drop_in::start);
}

int look_at_buffer(const void* address, gpuferry_memory* kind, gpuferry_vendor* vendor) {
  return capi::guarded("looking at a buffer", [&] {
    const Place place = may_have_device_memory() ? classify(address) : Place{};
    *kind = place.kind();
    *vendor = place.module != nullptr ? place.module->vendor : GPUFERRY_VENDOR_NONE;
    if (place.module != nullptr) chosen_buffer = {address, place};
  });
}

Communicator* with_tickets_for(MPI_Comm handle, int peer, int tag, bool is_receive) {
  Communicator* const comm = drop_in::find_with_tickets(handle);
  return comm != nullptr && drop_in::may_be_ticket(*comm, {peer, tag}, is_receive) ? comm : nullptr;
}

bool joins_collective(MPI_Comm handle, const drop_in::CollectiveShape& shape) {
  Communicator* const comm = drop_in::find_with_tickets(handle);
  try {
    return comm != nullptr && drop_in::joins_collective(*comm, shape);
  } catch (...) {
    raise("agreeing on a collective", current_error(), handle);
    return false;
  }
}

}  // namespace

constinit const capi::DropInCalls gpuferry_private_drop_in{
    .register_process = drop_in::register_process,
    .start = start_drop_in,
    .name_communicator =
        [](const char* call, const drop_in::Birth& birth, MPI_Comm made) {
          if (drop_in::world().mode == drop_in::Mode::ordinary) return int{MPI_SUCCESS};
          return raising_on(call, birth.parent, [&] { drop_in::name_communicator(birth, made); });
        },
    .summary = [] { return drop_in::world().summary.c_str(); },
    .note_hints = drop_in::note_hints,
    .free_communicator = drop_in::free_communicator,
    .look_at_buffer = look_at_buffer,
    .chosen_address = []() -> const void*& { return chosen_buffer.address; },
    .with_tickets_for = with_tickets_for,
    .is_ticket = forget_unless_ticket,
    .mend_unsigned_order = collectives::mend_unsigned_order,
    .joins_collective = joins_collective,
    .has_thread_multiple = has_thread_multiple,
    .must_poll = drop_in::must_poll,
    .advance = advance_background_work,
    .watch = drop_in::watch,
    .conclude_blocking_receive = drop_in::conclude_blocking_receive,
    .send_empty = drop_in::send_empty,
    .watch_empty_send = drop_in::watch_empty_send,
    .watch_generalized = drop_in::watch_generalized,
    .complete = drop_in::complete,
    .is_any_watched = drop_in::is_any_watched,
    .watched_as = drop_in::watched_as,
    .forget_unless_receiving = drop_in::forget_unless_receiving,
    .start_request = drop_in::start_request,
    .cancel_request = drop_in::cancel_request,
    .get_request_status = drop_in::get_request_status,
    .takes_over_error =
        [](bool can_wait) {
          drop_in::callbacks.has_met_handler = true;
          return drop_in::callbacks.drops_handlers || (!can_wait && (handler_was_skipped = engine().is_locked_here()));
        },
    .callbacks = []() -> drop_in::Callbacks& { return drop_in::callbacks; },
    .is_in_call = []() -> bool& { return is_in_library_call; },
};
