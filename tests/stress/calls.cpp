#include "stress/calls.hpp"

#include <bit>
#include <type_traits>

#include "harness/api.hpp"

namespace stress {
namespace {

int translated(int code) {
  if (code == MPI_SUCCESS) return GPUFERRY_SUCCESS;
  const int error_class = harness::class_of(code);
  if (error_class == MPI_ERR_TRUNCATE) return GPUFERRY_ERROR_TRUNCATED;
  if (error_class == MPI_ERR_IN_STATUS) return GPUFERRY_ERROR_IN_STATUS;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  throw std::runtime_error(std::string("MPI: ") + text);
}

void wait_for_stream(gpuferry_stream stream) {
  if (stream != harness::kReady) RUNTIME(synchronize, stream);
}

// MPI's handles for the length of a call. Between calls their bits lie in gpuferry's, so that the two nulls coincide.
class NativeRequests {
 public:
  NativeRequests(gpuferry_request* requests, int count) : requests_(requests), handles_(static_cast<size_t>(count)) {
    for (int index = 0; index < count; ++index) {
      handles_[index] =
          std::bit_cast<MPI_Request>(static_cast<Bits>(std::bit_cast<uintptr_t>(requests[index]) ^ null_bits()));
    }
  }

  ~NativeRequests() {
    for (MPI_Request handle : handles_)
      *requests_++ = std::bit_cast<gpuferry_request>(uintptr_t{std::bit_cast<Bits>(handle) ^ null_bits()});
  }

  NativeRequests(const NativeRequests&) = delete;
  NativeRequests& operator=(const NativeRequests&) = delete;

  MPI_Request* data() { return handles_.data(); }

 private:
  using Bits = std::conditional_t<std::is_pointer_v<MPI_Request>, uintptr_t, unsigned>;

  static Bits null_bits() { return std::bit_cast<Bits>(MPI_REQUEST_NULL); }

  gpuferry_request* requests_;
  std::vector<MPI_Request> handles_;
};

// The templates' other parameters follow from the member of Calls that they fill.

// `last` is nothing for a send, and a status for a receive.
template <auto Call, class Address, class... Last>
int blocking(Address buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
             gpuferry_stream stream, Last... last) {
  wait_for_stream(stream);
  return translated(Call(buffer, static_cast<int>(count), type, peer, tag, comm, last...));
}

template <auto Call, class Address>
int posting(Address buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
            gpuferry_stream stream, gpuferry_request* request) {
  return blocking<Call>(buffer, count, type, peer, tag, comm, stream, NativeRequests(request, 1).data());
}

template <auto Call>
int exchanging(const void* out, MPI_Count out_count, MPI_Datatype out_type, int dest, int out_tag, void* in,
               MPI_Count in_count, MPI_Datatype in_type, int source, int in_tag, MPI_Comm comm, gpuferry_stream stream,
               MPI_Status* status) {
  wait_for_stream(stream);
  return translated(Call(out, static_cast<int>(out_count), out_type, dest, out_tag, in, static_cast<int>(in_count),
                         in_type, source, in_tag, comm, status));
}

template <auto Call>
int replacing(void* buffer, MPI_Count count, MPI_Datatype type, int dest, int out_tag, int source, int in_tag,
              MPI_Comm comm, gpuferry_stream stream, MPI_Status* status) {
  wait_for_stream(stream);
  return translated(Call(buffer, static_cast<int>(count), type, dest, out_tag, source, in_tag, comm, status));
}

template <auto Call, class Last>
int matched(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* message, gpuferry_stream stream, Last last) {
  wait_for_stream(stream);
  if constexpr (std::is_same_v<Last, MPI_Status*>) {
    return translated(Call(buffer, static_cast<int>(count), type, message, last));
  } else {
    return translated(Call(buffer, static_cast<int>(count), type, message, NativeRequests(last, 1).data()));
  }
}

template <auto Call, class... Arguments>
int probing(Arguments... arguments) {
  return translated(Call(arguments...));
}

template <auto Call, class... Rest>
int on_one(gpuferry_request* request, Rest... rest) {
  return translated(Call(NativeRequests(request, 1).data(), rest...));
}

template <auto Call, class... Rest>
int on_many(int count, gpuferry_request* requests, Rest... rest) {
  return translated(Call(count, NativeRequests(requests, count).data(), rest...));
}

template <auto Call>
int peeking(gpuferry_request request, int* flag, MPI_Status* status) {
  return translated(Call(*NativeRequests(&request, 1).data(), flag, status));
}

// In the order of Calls. SIZED names the calls that take a count, and REST the others.
#define ALL_CALLS(SIZED, REST)                                                                                      \
  {                                                                                                                 \
    SIZED(blocking, send, Send), SIZED(blocking, ssend, Ssend), SIZED(blocking, bsend, Bsend),                      \
        SIZED(blocking, rsend, Rsend), SIZED(posting, isend, Isend), SIZED(posting, issend, Issend),                \
        SIZED(posting, ibsend, Ibsend), SIZED(posting, irsend, Irsend), SIZED(posting, send_init, Send_init),       \
        SIZED(posting, ssend_init, Ssend_init), SIZED(posting, bsend_init, Bsend_init),                             \
        SIZED(posting, rsend_init, Rsend_init), SIZED(posting, irecv, Irecv), SIZED(posting, recv_init, Recv_init), \
        SIZED(blocking, recv, Recv), SIZED(exchanging, sendrecv, Sendrecv),                                         \
        SIZED(replacing, sendrecv_replace, Sendrecv_replace), SIZED(matched, mrecv, Mrecv),                         \
        SIZED(matched, imrecv, Imrecv), REST(probing, probe, Probe), REST(probing, iprobe, Iprobe),                 \
        REST(probing, mprobe, Mprobe), REST(probing, improbe, Improbe), REST(on_one, start, Start),                 \
        REST(on_one, cancel, Cancel), REST(on_one, request_free, Request_free), REST(on_many, startall, Startall),  \
        REST(on_one, wait, Wait), REST(on_one, test, Test), REST(on_many, waitall, Waitall),                        \
        REST(on_many, testall, Testall), REST(on_many, waitany, Waitany), REST(on_many, testany, Testany),          \
        REST(on_many, waitsome, Waitsome), REST(on_many, testsome, Testsome),                                       \
        REST(peeking, request_get_status, Request_get_status)                                                       \
  }
#define BY_GPUFERRY(adapter, name, Name) gpuferry_##name
#define BY_MPI(adapter, name, Name) adapter<MPI_##Name>
#define BY_PMPI(adapter, name, Name) adapter<PMPI_##Name>
#define BY_LARGE_MPI(adapter, name, Name) adapter<MPI_##Name##_c>

}  // namespace

const Calls* gpuferry_calls() {
  static const Calls calls ALL_CALLS(BY_GPUFERRY, BY_GPUFERRY);
  return &calls;
}

std::vector<const Calls*> plain_calls() {
  static const Calls usual ALL_CALLS(BY_MPI, BY_MPI);
  static const Calls profiling ALL_CALLS(BY_PMPI, BY_PMPI);
#if MPI_VERSION >= 4
  static const Calls large ALL_CALLS(BY_LARGE_MPI, BY_MPI);
  return {&usual, &profiling, &large};
#else
  return {&usual, &profiling};
#endif
}

}  // namespace stress
