#include "ops/collectives/helped_task.hpp"

#include "ops/collectives/mpi_call.hpp"
#include "ops/collectives/reduction_job.hpp"
#include "protocols/captured.hpp"
#include "protocols/pipeline.hpp"
#include "request/late_errors.hpp"

namespace gpuferry::collectives {
namespace {

Piece input_piece(const HostCollective& collective, const Side& input) {
  const HostCollective::Recipe& recipe = collective.recipe();
  return {input, dense_side(collective.given(), recipe.given_first), recipe.given_first, recipe.given_bytes};
}

}  // namespace

void HelpedTask::begin(std::shared_ptr<Fabric> fabric, std::shared_ptr<HelperComms> comms) {
  fabric_ = std::move(fabric);
  comms_ = std::move(comms);
  proxied_.emplace(fabric_, is_captured_ ? 0 : collective_.recipe().bytes);
  turn_ = comms_->begun++;
  are_all_captured_ = is_captured_ && !failure ? 1 : 0;
  note_mpi(MPI_Iallreduce(MPI_IN_PLACE, &are_all_captured_, 1, MPI_INT, MPI_MIN, *comms_->calls, &calling_),
           kMpiCollective, *this);
  engine().activate(*this);
}

Task::Next HelpedTask::advance(Round& round) {
  if (!proxied_) return Next::sleep;
  if (!round.may_call_mpi()) return Next::again;
  if (MPI_Status status; !have_all_called()) is_complete(calling_, *this, status);
  if (!carry_on(round) || !have_all_called()) return Next::again;
  collective_.let_go_of_recipe();
  engine().let_go(std::move(comms_));
  engine().let_go(std::move(fabric_));
  proxied_.reset();
  return Next::sleep;
}

void HelpedTask::await_result(StreamSteps& steps, FlagTable::SharedLease flag, const Side& output,
                              StreamSteps::Afterwards afterwards, std::function<bool()> is_abandoned) {
  const WholeBuffers& buffers = collective_.recipe().buffers;
  steps.wake(*this);
  steps.keep(buffers.input.layout);
  steps.keep(buffers.output.layout);
  steps.await({flag->flags, nullptr, "a collective across nodes", std::nullopt, std::nullopt, std::move(is_abandoned)},
              afterwards);
  steps.keep(std::move(flag));
  steps.copy({dense_side(collective_.taken()), output, 0, buffers.output.bytes}, Link::bus);
}

EnqueuedCollective::EnqueuedCollective(const SharedRecipe& recipe, gpuferry_stream stream,
                                       const std::optional<Error>& earlier)
    : HelpedTask(recipe, earlier ? nullptr : recipe->buffers.device(), false, earlier) {
  if (failure) return;
  const Region& input = recipe->buffers.input;
  Device* const device = input.device();
  try {
    const ProgramStream order(stream, device);
    // On the program's stream, since the library's might get stuck behind a later wait of that.
    if (device != nullptr && recipe->given_bytes != 0) {
      const std::optional<StreamHandle> handle = order.handle_on(*device);
      const Piece piece = input_piece(collective_, input.side());
      handle ? Batch::enqueue_alone(*device, piece, Link::bus, *handle)
             : Batch::run_alone(*device, piece, Link::bus, Lane::out, order);
    }
    copied_ = mark_for(input, recipe->buffers.output, stream);
  } catch (const Error& error) {
    note_failure(error);
  }
}

bool EnqueuedCollective::give_work(StreamSteps& steps) {
  if (step_ == Step::unpack || failure) return false;
  if (collective_.recipe().buffers.only_device() == nullptr) return false;
  const Region& output = collective_.recipe().buffers.output;
  answered_ = steps.take_flag();
  await_result(steps, answered_, output.bytes != 0 ? output.side() : Side{}, StreamSteps::Afterwards::stays_raised);
  return true;
}

void EnqueuedCollective::note_enqueued(const SharedStreamWork& work) {
  if (work->failure) return note_failure(*work->failure);
  work_ = work;
  finish();
}

bool EnqueuedCollective::carry_on(Round& round) {
  const HostCollective::Recipe& recipe = collective_.recipe();
  if (step_ == Step::pack) {
    if (!round.has_passed(copied_, *this)) return false;
    if (!failure && recipe.buffers.input.device() == nullptr && recipe.given_bytes != 0)
      recipe.buffers.input.pack(collective_.given(), recipe.given_first, recipe.given_bytes, Link::bus, round.out);
    step_ = Step::await_turn;
  }
  if (step_ == Step::await_turn) {
    if (comm_in_turn() == MPI_COMM_NULL) return false;
    collective_.post(comm_in_turn(), !failure, *this);
    end_turn();
    step_ = Step::in_mpi;
    round.has_moved = true;
  }
  if (step_ == Step::in_mpi) {
    const std::optional<bool> are_sound = collective_.test(round, *this);
    if (!are_sound) return false;
    if (!*are_sound)
      note_failure(
          {GPUFERRY_ERROR_DEVICE, "another rank has failed at this collective, or has captured it in a graph"});
    step_ = Step::deliver;
  }
  return deliver(round);
}

bool EnqueuedCollective::deliver(Round& round) {
  if (step_ == Step::deliver) {
    if (is_for_stream && work_ == nullptr) return false;
    step_ = Step::unpack;
    const Region& output = collective_.recipe().buffers.output;
    if (work_ != nullptr) {
      if (failure) note_late_error(*failure, blamed);
      raise_on_host(*answered_->flags.on_host);
    } else if (!failure && output.bytes != 0) {
      copied_ = output.unpack(collective_.taken(), 0, output.bytes, Link::bus, round.in);
    }
    answered_ = nullptr;
  }
  if (!round.has_passed(copied_, *this)) return false;
  finish();
  return true;
}

class CapturedCollective::Input final : public Enqueueable {
 public:
  explicit Input(CapturedCollective& owner) : owner_(owner) {}

  bool give_work(StreamSteps& steps) override {
    if (owner_.failure) return false;
    steps.follow(owner_.capture_);
    owner_.capture_.stream = steps.handle();
    steps.wake(owner_);
    steps.keep(owner_.asked_);
    steps.copy(input_piece(owner_.collective_, owner_.input_), Link::bus);
    steps.raise(owner_.asked_->flags);
    return true;
  }

  void note_enqueued(const SharedStreamWork& work) override {
    if (work->failure) owner_.note_failure(*work->failure);
  }

 private:
  CapturedCollective& owner_;
};

CapturedCollective::CapturedCollective(const SharedRecipe& recipe, const Capture& capture, Runtime& runtime,
                                       const std::optional<Error>& earlier)
    : HelpedTask(recipe, capture.device, true, earlier), node_(runtime.node), capture_(capture) {
  if (failure) return;
  try {
    const auto side_of = [&](const Region& region) {
      if (region.bytes == 0) return Side{};
      require_capturable(region, capture);
      return region.side_on(*capture.device);
    };
    input_ = side_of(recipe->buffers.input);
    output_ = side_of(recipe->buffers.output);
    own_flags_ = runtime.prepare_for_streams(*capture.device);
    if (own_flags_ == nullptr) fail_without_flags();
  } catch (const Error& error) {
    note_failure(error);
  }
}

void CapturedCollective::enlist() {
  if (failure) return;
  try {
    asked_ = node_.stream_flags().take(1, own_flags_);
    answered_ = node_.stream_flags().take(1, own_flags_);
  } catch (const Error& error) {
    return note_failure(error);
  }
  enlisted_ = std::make_shared<Input>(*this);
  node_.add_captured_send(capture_.id, enlisted_);
}

bool CapturedCollective::give_work(StreamSteps& steps) {
  if (failure) return false;
  steps.follow(capture_);
  await_result(steps, answered_, output_, StreamSteps::Afterwards::lowered, [this] { return step_ == Step::ended; });
  return true;
}

void CapturedCollective::note_enqueued(const SharedStreamWork& work) {
  if (work->failure) note_failure(*work->failure);
  work_ = work;
  conclude();
}

void CapturedCollective::conclude() {
  if (enlisted_ != nullptr) node_.remove_captured_send(*std::exchange(enlisted_, nullptr));
  finish();
}

// Ranks that are not capturing run the collective once, so this takes part in that, as one that has failed.
void CapturedCollective::take_own_comm() {
  if (!have_all_called() || comm_in_turn() == MPI_COMM_NULL) return;
  if (are_all_captured()) {
    own_comm_.reset(new MPI_Comm(MPI_COMM_NULL));
    note_mpi(MPI_Comm_idup(comm_in_turn(), own_comm_.get(), &duplicating_), "MPI_Comm_idup", *this);
    step_ = Step::duplicate;
    return;
  }
  note_failure({GPUFERRY_ERROR_UNSUPPORTED, "another rank has not captured this collective, or cannot"});
  collective_.post(comm_in_turn(), false, *this);
  end_turn();
  step_ = Step::in_mpi;
}

void CapturedCollective::replay(Round& round) {
  if (step_ == Step::in_mpi) {
    const std::optional<bool> are_sound = collective_.test(round, *this);
    if (!are_sound) return;
    step_ = *are_sound && !failure ? Step::await_replay : Step::ended;
    if (step_ == Step::ended) return;
    raise_on_host(*answered_->flags.on_host);
  }
  const bool is_gone = failure || (work_ != nullptr && work_->has_ended) || Proxied::is_finalizing();
  const bool is_asked = !failure && lower_on_host(*asked_->flags.on_host);
  if (!is_asked && !is_gone) return;
  collective_.post(*own_comm_, is_asked, *this);
  step_ = Step::in_mpi;
  round.has_moved = true;
}

bool CapturedCollective::carry_on(Round& round) {
  if (step_ == Step::await_turn) take_own_comm();
  if (MPI_Status status; step_ == Step::duplicate && is_complete(duplicating_, *this, status)) {
    end_turn();  // only now, since Open MPI makes collectives of its own for the duplicate, at any time
    step_ = Step::await_replay;
  }
  if (step_ == Step::await_replay || step_ == Step::in_mpi) replay(round);
  if (step_ == Step::ended && !is_done())
    note_failure({GPUFERRY_ERROR_UNSUPPORTED, "another rank's capture has ended without this collective"});
  if (failure) conclude();
  if (step_ != Step::ended) return false;
  asked_ = answered_ = nullptr;
  engine().let_go(std::move(own_comm_));
  return true;
}

}  // namespace gpuferry::collectives
