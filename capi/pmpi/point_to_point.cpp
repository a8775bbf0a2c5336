// Sends and receives.
#include "host_messages.hpp"
#include "mirror.hpp"
#include "staged.hpp"

namespace gpuferry::pmpi {
namespace {

template <auto Function, Starts When = Starts::at_once>
using Message = Combined<OnDevice<Data<0>>, Staged<Function, When>>;
using Exchange = OnDevice<Data<0>, Data<5>>;

// The part of a Handler that gives gpuferry the calls that it watches, too.
template <class Handler>
struct AlsoRuns : Handler {
  static int watch(Hook& hook, bool /*is_watched*/, auto... arguments) {
    std::tuple all{arguments...};
    std::get<2>(all) = type_for_gpuferry(Data<0>::of(all));
    if constexpr (sizeof...(arguments) == 12) std::get<7>(all) = type_for_gpuferry(Data<5>::of(all));
    return std::apply([&](auto... mended) { return Handler::run(hook, mended...); }, all);
  }
};

template <auto Function, Starts When = Starts::at_once>
struct Send : Message<Function, When> {
  static Communicator* watches(const void* buf, MPI_Count count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
                               auto*... handle) {
    return ((handle != nullptr) && ...) ? announcer_of({buf, count, type}, dest, tag, comm) : nullptr;
  }

  static int watch(auto& hook, Communicator* announcer, const void* buf, auto count, MPI_Datatype type, int dest,
                   int tag, MPI_Comm comm, MPI_Request* handle) {
    const auto call = [&] { return hook.own()(buf, count, type, dest, tag, comm, handle); };
    if (When == Starts::at_once) return core.send_empty(*announcer, dest, tag, handle, std::ref(call)).code;
    const drop_in::Outcome outcome = callbacks().observe(call);
    if (!outcome.has_failed) core.watch_empty_send(*announcer, dest, tag, *handle);
    return outcome.code;
  }
};

// `Post` is MPI's non-blocking form of the call.
template <auto Function, auto Post>
struct BlockingSend : Send<Function> {
  static int watch(auto& hook, Communicator* announcer, const void* buf, auto count, MPI_Datatype type, int dest,
                   int tag, MPI_Comm comm) {
    const bool may_block = !core.has_thread_multiple();
    const auto few = static_cast<int>(std::min<MPI_Count>(count, 1));
    MPI_Request handle = MPI_REQUEST_NULL;
    const auto call = [&] {
      return may_block ? hook.own()(buf, count, type, dest, tag, comm) : Post(buf, few, type, dest, tag, comm, &handle);
    };
    const drop_in::Outcome outcome = core.send_empty(*announcer, dest, tag, nullptr, std::ref(call));
    return may_block || outcome.has_failed ? outcome.code : PMPI_Wait(&handle, MPI_STATUS_IGNORE);
  }
};

struct Recv : Message<gpuferry_recv> {
  static Communicator* watches(void*, MPI_Count, MPI_Datatype, int source, int tag, MPI_Comm comm, MPI_Status* status) {
    return is_usable(status) ? watcher_of(source, tag, comm) : nullptr;
  }

  static int watch(auto& hook, Communicator* watcher, void* buf, auto count, MPI_Datatype type, int source, int tag,
                   MPI_Comm comm, MPI_Status* status) {
    if (!core.must_poll()) {
      return receive_blocking(*watcher, {buf, count, type, source, tag}, status,
                              [&](MPI_Status* kept) { return hook.own()(buf, count, type, source, tag, comm, kept); });
    }
    MPI_Request handle = MPI_REQUEST_NULL;
    check_mpi(post_receive(*watcher, {buf, count, type, source, tag}, comm, &handle));
    return wait_for(&handle, status);
  }
};

template <auto Function, Starts When = Starts::at_once>
struct Irecv : Message<Function, When> {
  static Communicator* watches(void*, MPI_Count, MPI_Datatype, int source, int tag, MPI_Comm comm,
                               MPI_Request* handle) {
    return handle != nullptr ? watcher_of(source, tag, comm) : nullptr;
  }

  static int watch(auto& hook, Communicator* watcher, void* buf, auto count, MPI_Datatype type, int source, int tag,
                   MPI_Comm comm, MPI_Request* handle) {
    return receive_watched(*watcher, {buf, count, type, source, tag}, When == Starts::later, handle,
                           [&] { return hook.own()(buf, count, type, source, tag, comm, handle); });
  }
};

template <auto Function>
struct Mrecv : AlsoRuns<Message<Function>> {
  static bool watches(void*, MPI_Count, MPI_Datatype, const MPI_Message* message, auto...) {
    return message != nullptr && core.is_ticket(*message);
  }
};

// For the calls that both send and receive.
struct BothWays {
  static bool watches(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest, int sendtag, void*,
                      MPI_Count, MPI_Datatype, int source, int recvtag, MPI_Comm comm, auto*) {
    return watches(sendbuf, sendcount, sendtype, dest, sendtag, source, recvtag, comm, &comm);
  }
  static bool watches(const void* buf, MPI_Count count, MPI_Datatype type, int dest, int sendtag, int source,
                      int recvtag, MPI_Comm comm, auto*) {
    return watcher_of(source, recvtag, comm) != nullptr ||
           announcer_of({buf, count, type}, dest, sendtag, comm) != nullptr;
  }
};

// A blocking call with host memory that both sends and receives. `call` is MPI's own, and takes the destination, the
// source and the status.
template <class Call>
struct HostExchange {
  Block out;
  int dest;
  int sendtag;
  drop_in::HostReceiveArguments in;
  MPI_Comm comm;
  MPI_Status* status;
  Call call;
  Communicator* watcher = watcher_of(in.source, in.tag, comm);
  bool polls = watcher != nullptr && core.must_poll();

  // Before the call is taken apart. So no send is left behind, and the errors are MPI's own, as is the status's
  // MPI_ERROR.
  drop_in::Outcome check_arguments() const {
    return callbacks().observe([&] {
      int found = 0;
      const int code = call(MPI_PROC_NULL, MPI_PROC_NULL, status);
      if (code != MPI_SUCCESS || watcher != nullptr) return code;
      return PMPI_Iprobe(in.source, in.tag, comm, &found, MPI_STATUS_IGNORE);
    });
  }

  int receive_and_send_to(int to) const {
    const auto with = [&](MPI_Status* kept) { return call(to, in.source, kept); };
    if (!polls) return watcher != nullptr ? receive_blocking(*watcher, in, status, with) : with(status);
    MPI_Request received = MPI_REQUEST_NULL;
    const int code = post_receive(*watcher, in, comm, &received);
    return code != MPI_SUCCESS ? code : wait_for(&received, status);
  }

  int run() const {
    if (!polls && announcer_of(out, dest, sendtag, comm) == nullptr) return receive_and_send_to(dest);
    if (const drop_in::Outcome outcome = check_arguments(); outcome.has_failed) return outcome.code;
    MPI_Request sent = MPI_REQUEST_NULL;
    check_mpi(post_send(out, dest, sendtag, comm, &sent));
    const int code = receive_and_send_to(MPI_PROC_NULL);
    const int sending = PMPI_Wait(&sent, MPI_STATUS_IGNORE);
    return code != MPI_SUCCESS ? code : sending;
  }
};

struct Sendrecv : Exchange, Staged<gpuferry_sendrecv>, BothWays {
  static int watch(auto& hook, bool /*is_watched*/, const void* sendbuf, auto sendcount, MPI_Datatype sendtype,
                   int dest, int sendtag, void* recvbuf, auto recvcount, MPI_Datatype recvtype, int source, int recvtag,
                   MPI_Comm comm, MPI_Status* status) {
    auto call = [&](int to, int from, MPI_Status* kept) {
      return hook.own()(sendbuf, sendcount, sendtype, to, sendtag, recvbuf, recvcount, recvtype, from, recvtag, comm,
                        kept);
    };
    if (!is_usable(status)) return call(dest, source, status);
    const Block out{sendbuf, sendcount, sendtype};
    const drop_in::HostReceiveArguments in{recvbuf, recvcount, recvtype, source, recvtag};
    return HostExchange<decltype(call)>{out, dest, sendtag, in, comm, status, call}.run();
  }
};

struct SendrecvReplace : Message<gpuferry_sendrecv_replace>, BothWays {
  static int watch(auto& hook, bool /*is_watched*/, void* buf, auto count, MPI_Datatype type, int dest, int sendtag,
                   int source, int recvtag, MPI_Comm comm, MPI_Status* status) {
    auto call = [&](int to, int from, MPI_Status* kept) {
      return hook.own()(buf, count, type, to, sendtag, from, recvtag, comm, kept);
    };
    if (!is_usable(status)) return call(dest, source, status);
    const HostExchange<decltype(call)> exchange{
        {buf, count, type}, dest, sendtag, {buf, count, type, source, recvtag}, comm, status, call};
    if (!exchange.polls || count == 0 || dest == MPI_PROC_NULL) return exchange.run();
    // The send needs a copy, which gpuferry makes.
    if (const drop_in::Outcome outcome = exchange.check_arguments(); outcome.has_failed) return outcome.code;
    return run(hook, buf, count, type, dest, sendtag, source, recvtag, comm, status);
  }
};

#ifdef GPUFERRY_HAS_MPI_4_CALLS
// The send of an MPI_Isendrecv, which ends before the receive is reported.
struct SendHalf : Companion {
  gpuferry_request send = GPUFERRY_REQUEST_NULL;
  std::vector<char> packed;  // what it is made from, if the receive replaces its buffer

  bool settle(gpuferry_request /*receive*/, Blocking blocking) override {
    int is_sent = 1;
    check_mpi(mpi_code(blocking == Blocking::yes ? gpuferry_wait(&send, MPI_STATUS_IGNORE)
                                                 : gpuferry_test(&send, &is_sent, MPI_STATUS_IGNORE)));
    return is_sent != 0;
  }
};

int post_both(const std::shared_ptr<SendHalf>& half, const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
              int dest, int sendtag, void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int source, int recvtag,
              MPI_Comm comm, MPI_Request* handle) {
  Operation operation{.companion = half, .is_receive = true};
  check_mpi(mpi_code(gpuferry_irecv(recvbuf, recvcount, recvtype, source, recvtag, comm, GPUFERRY_STREAM_NONE,
                                    handle != nullptr ? &operation.request : nullptr)));
  const int code =
      mpi_code(gpuferry_isend(sendbuf, sendcount, sendtype, dest, sendtag, comm, GPUFERRY_STREAM_NONE, &half->send));
  if (code == MPI_SUCCESS) {
    give_handle(std::move(operation), handle);
  } else {
    gpuferry_cancel(&operation.request);
    gpuferry_wait(&operation.request, MPI_STATUS_IGNORE);
  }
  return code;
}

struct Isendrecv : Exchange, BothWays {
  static int run(Hook& /*hook*/, auto... arguments) { return post_both(std::make_shared<SendHalf>(), arguments...); }
};

struct IsendrecvReplace : OnDevice<Data<0>>, BothWays {
  static int run(Hook& hook, void* buf, MPI_Count count, MPI_Datatype type, int dest, int sendtag, int source,
                 int recvtag, MPI_Comm comm, MPI_Request* handle) {
    const auto half = std::make_shared<SendHalf>();
    const MPI_Count bytes = packed_size({buf, count, type});
    half->packed.resize(static_cast<size_t>(bytes));
    Caller::on_comm(hook.name(), comm).check(copy_block({buf, count, type}, {half->packed.data(), bytes, MPI_BYTE}));
    return post_both(half, half->packed.data(), bytes, MPI_PACKED, dest, sendtag, buf, count, type, source, recvtag,
                     comm, handle);
  }
};
#endif

#ifdef MPIX_STREAM_NULL
// MPICH reads these buffers later, in the order of a GPU's stream, so no copy can be made for it now.
template <size_t Comm, class... Sides>
struct Enqueued : OnDevice<Sides...> {
  static int run(auto& hook, auto... arguments) {
    const std::tuple all{arguments...};
    for (const Block& block : {Sides::of(all)...}) {
      const std::string cause = objection(memory_of(block), GPUFERRY_OPERATION_POINT_TO_POINT);
      if (!cause.empty()) OnComm<Comm>::of(hook.name(), all).fail("a buffer is device memory, and " + cause);
    }
    return hook.own()(arguments...);
  }
};
#endif

}  // namespace
}  // namespace gpuferry::pmpi

using namespace gpuferry::pmpi;

// NOLINTBEGIN(bugprone-macro-parentheses)
// A blocking send, and its non-blocking and persistent forms.
#define GPUFERRY_SENDS(Name, name)                                                \
  GPUFERRY_INTERCEPT_WITH_C(Name, 6, BlockingSend<gpuferry_##name, PMPI_I##name>) \
  GPUFERRY_INTERCEPT_WITH_C(I##name, 7, Send<gpuferry_i##name>)                   \
  GPUFERRY_INTERCEPT_WITH_C(Name##_init, 7, Send<gpuferry_##name##_init, Starts::later>)
#define GPUFERRY_EXTENSION(name, ...) \
  GPUFERRY_INTERCEPT_NAMED(MPIX_##name, __VA_ARGS__) GPUFERRY_INTERCEPT_NAMED(MPIX_##name##_c, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

GPUFERRY_SENDS(Send, send)
GPUFERRY_SENDS(Ssend, ssend)
GPUFERRY_SENDS(Bsend, bsend)
GPUFERRY_SENDS(Rsend, rsend)
GPUFERRY_INTERCEPT_WITH_C(Recv, 7, Recv)
GPUFERRY_INTERCEPT_WITH_C(Irecv, 7, Irecv<gpuferry_irecv>)
GPUFERRY_INTERCEPT_WITH_C(Recv_init, 7, Irecv<gpuferry_recv_init, Starts::later>)
GPUFERRY_INTERCEPT_WITH_C(Mrecv, 5, Mrecv<gpuferry_mrecv>)
GPUFERRY_INTERCEPT_WITH_C(Imrecv, 5, Mrecv<gpuferry_imrecv>)
GPUFERRY_INTERCEPT_WITH_C(Sendrecv, 12, Sendrecv)
GPUFERRY_INTERCEPT_WITH_C(Sendrecv_replace, 9, SendrecvReplace)

#ifdef GPUFERRY_HAS_MPI_4_CALLS
GPUFERRY_INTERCEPT_WITH_C(Isendrecv, 12, AlsoRuns<Isendrecv>)
GPUFERRY_INTERCEPT_WITH_C(Isendrecv_replace, 9, AlsoRuns<IsendrecvReplace>)
#endif

#ifdef MPIX_STREAM_NULL
GPUFERRY_EXTENSION(Stream_send, 8, Mirrored<OnComm<5>, Data<0>>)
GPUFERRY_EXTENSION(Stream_isend, 9, Mirrored<OnComm<5>, Data<0>>)
GPUFERRY_EXTENSION(Stream_recv, 9, Mirrored<OnComm<5>, Data<0>>)
GPUFERRY_EXTENSION(Stream_irecv, 9, Mirrored<OnComm<5>, Data<0>>)
GPUFERRY_EXTENSION(Send_enqueue, 6, Enqueued<5, Data<0>>)
GPUFERRY_EXTENSION(Isend_enqueue, 7, Enqueued<5, Data<0>>)
GPUFERRY_EXTENSION(Recv_enqueue, 7, Enqueued<5, Data<0>>)
GPUFERRY_EXTENSION(Irecv_enqueue, 7, Enqueued<5, Data<0>>)
GPUFERRY_EXTENSION(Allreduce_enqueue, 6, Enqueued<5, Data<0, 2, 3>, Data<1>>)
#endif
