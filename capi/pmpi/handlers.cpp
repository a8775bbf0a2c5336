// MPI is given a stand-in for each of the program's handler functions. A handler gets no state, so each stand-in is a
// function of its own.
#include "handlers.hpp"

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstring>
#include <utility>

#include "core.hpp"
#include "intercept.hpp"

namespace gpuferry::pmpi {

thread_local constinit bool is_inside = false;
thread_local constinit size_t deferred_handlers = 0;

namespace {

using AnyFunction = void (*)();

struct DeferredCall {
  void (*run)(const DeferredCall&);
  AnyFunction function;
  uint64_t handle;
  int code;
  void* state;
};

using DeferredCalls = std::array<DeferredCall, 8>;

thread_local constinit DeferredCalls deferred_calls{};

// As in MPI, a call tells each object's handler once.
template <class Handle>
void defer(void (*run)(const DeferredCall&), AnyFunction function, Handle handle, int code, void* state) {
  DeferredCall call{run, function, 0, code, state};
  std::memcpy(&call.handle, &handle, sizeof handle);  // NOLINT(bugprone-sizeof-expression)
  const bool is_noted =
      std::any_of(deferred_calls.begin(), deferred_calls.begin() + deferred_handlers,
                  [&](const DeferredCall& noted) { return noted.function == function && noted.handle == call.handle; });
  if (!is_noted && deferred_handlers < deferred_calls.size()) deferred_calls[deferred_handlers++] = call;
}

template <class Handle>
Handle handle_of(const DeferredCall& call) {
  Handle handle{};
  std::memcpy(&handle, &call.handle, sizeof handle);  // NOLINT(bugprone-sizeof-expression)
  return handle;
}

// A handler's own MPI calls are the program's, also where a function of gpuferry's has failed. If it jumps out, so has
// that function.
void run_as_program(auto handler) {
  const bool was_in_call = std::exchange(is_in_call(), false);
  handler();
  is_in_call() = was_in_call;
}

template <class Function>
struct Form;

// The standard's form. Open MPI adds the name of the call, and a null.
template <class Handle>
struct Form<void(Handle*, int*, ...)> {
  using Function = void(Handle*, int*, ...);

  static void run(const DeferredCall& call) {
    auto handle = handle_of<Handle>(call);
    int code = call.code;
    reinterpret_cast<Function*>(call.function)(&handle, &code, "a call with device memory", nullptr);
  }

  template <const auto& Functions, size_t Slot>
  static void stand_in(Handle* handle, int* code, ...) {  // NOLINT(modernize-avoid-variadic-functions)
    if (core.takes_over_error(is_inside)) return;
    if (is_inside) return defer(run, Functions[Slot], *handle, *code, nullptr);
    va_list more;
    va_start(more, code);
    const char* const call_name = va_arg(more, const char*);
    va_end(more);
    run_as_program([&] { reinterpret_cast<Function*>(Functions[Slot].load())(handle, code, call_name, nullptr); });
  }
};

// The form that MPICH's Fortran bindings use.
template <class Handle>
struct Form<void(Handle, int, void*)> {
  using Function = void(Handle, int, void*);

  static void run(const DeferredCall& call) {
    reinterpret_cast<Function*>(call.function)(handle_of<Handle>(call), call.code, call.state);
  }

  template <const auto& Functions, size_t Slot>
  static void stand_in(Handle handle, int code, void* state) {
    if (core.takes_over_error(is_inside)) return;
    if (is_inside) return defer(run, Functions[Slot], handle, code, state);
    run_as_program([&] { reinterpret_cast<Function*>(Functions[Slot].load())(handle, code, state); });
  }
};

constexpr size_t kMostHandlerFunctions = 64;

template <class Function>
constinit std::array<std::atomic<AnyFunction>, kMostHandlerFunctions> handler_functions{};

// `function` itself if it is null, or all stand-ins are taken.
template <class Function>
Function* stand_in_for(Function* function) {
  constexpr auto kStandIns = []<size_t... Slot>(std::index_sequence<Slot...> /*all*/) {
    return std::array<Function*, sizeof...(Slot)>{
        &Form<Function>::template stand_in<handler_functions<Function>, Slot>...};
  }
  (std::make_index_sequence<kMostHandlerFunctions>());
  const auto wanted = reinterpret_cast<AnyFunction>(function);
  for (size_t slot = 0; function != nullptr && slot < kStandIns.size(); ++slot) {
    AnyFunction held = nullptr;
    if (handler_functions<Function>[slot].compare_exchange_strong(held, wanted) || held == wanted)
      return kStandIns[slot];
  }
  return function;
}

struct CreateHandler : Unreported {
  static bool wants(auto...) { return true; }
  static int run(auto& hook, auto* function, auto... others) { return hook.own()(stand_in_for(function), others...); }
};

}  // namespace

void run_deferred_handlers() {
  const DeferredCalls calls = deferred_calls;  // a handler's own MPI calls use the list too
  const size_t count = std::exchange(deferred_handlers, 0);
  for (size_t each = 0; each < count; ++each) calls[each].run(calls[each]);
}

int call_from_callback(const std::function<int()>& call) {
  const DeferredCalls calls = deferred_calls;
  const size_t count = deferred_handlers;
  const bool was_inside = std::exchange(is_inside, false);
  const drop_in::Callbacks outer = std::exchange(callbacks(), {});
  int code = MPI_SUCCESS;
  run_as_program([&] { code = call(); });
  callbacks() = outer;
  is_inside = was_inside;
  deferred_handlers = count;
  deferred_calls = calls;
  return code;
}

}  // namespace gpuferry::pmpi

using namespace gpuferry::pmpi;

GPUFERRY_INTERCEPT(Comm_create_errhandler, 2, CreateHandler)
GPUFERRY_INTERCEPT(Win_create_errhandler, 2, CreateHandler)
GPUFERRY_INTERCEPT(File_create_errhandler, 2, CreateHandler)

#ifdef OPEN_MPI
// Open MPI's Fortran bindings go round the three above, to this function of its library.
extern "C" GPUFERRY_API void* ompi_errhandler_create(int kind, void (*function)(MPI_Fint*, int*, ...), int language) {
  constexpr int kFortran = OMPI_MAJOR_VERSION >= 5 ? 1 : 2;
  static constinit HookOf<decltype(ompi_errhandler_create)> hook(__func__);
  return hook.own()(kind, language == kFortran ? stand_in_for(function) : function, language);
}
#else
GPUFERRY_INTERCEPT(Errhandler_create, 2, CreateHandler)
#endif

#ifdef GPUFERRY_MPI_HAS_HANDLERS_WITH_STATE
GPUFERRY_INTERCEPT_NAMED(MPIX_Comm_create_errhandler_x, 4, CreateHandler)
GPUFERRY_INTERCEPT_NAMED(MPIX_Win_create_errhandler_x, 4, CreateHandler)
GPUFERRY_INTERCEPT_NAMED(MPIX_File_create_errhandler_x, 4, CreateHandler)
#endif
