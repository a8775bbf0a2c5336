// Taking over one of MPI's functions. Both MPI_X and PMPI_X are defined, since Fortran bindings call either.
#pragma once

#include <gpuferry.h>

#include <atomic>
#include <cstdint>
#include <tuple>

#include "core.hpp"
#include "errors.hpp"
#include "handlers.hpp"

// Open MPI 5 has MPI 4's calls, without their large-count forms, but says that it is MPI 3.1.
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define GPUFERRY_HAS_MPI_4_CALLS
#endif
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
#define GPUFERRY_HAS_MPI_4_1_CALLS
#endif

namespace gpuferry::pmpi {

// What is known of one intercepted function.
class Hook {
 public:
  constexpr explicit Hook(const char* profiling_name) : profiling_name_(profiling_name) {}

  const char* name() const { return profiling_name_ + 1; }

  // Counts a call for the report.
  void count(bool is_taken) {
    if (is_reporting()) (is_taken ? taken_ : passed_).fetch_add(1, std::memory_order_relaxed);
  }
  static void read_settings();
  static void print_report();

  // Whether `address` is in libgpuferry's code. Valid once any function has been looked up.
  static bool is_in_core(const void* address) {
    return reinterpret_cast<uintptr_t>(address) - core_begin_.load(std::memory_order_relaxed) <
           core_bytes_.load(std::memory_order_relaxed);
  }

 protected:
  // The MPI's own function.
  void* next() {
    void* const known = next_.load(std::memory_order_acquire);
    return known != nullptr ? known : resolve();
  }

 private:
  static bool is_reporting() { return reporting_.load(std::memory_order_relaxed); }
  static void set_up();
  void* resolve();

  static inline std::atomic<uintptr_t> core_begin_{0};
  static inline std::atomic<uintptr_t> core_bytes_{0};
  static inline std::atomic<bool> reporting_{false};
  const char* profiling_name_;
  std::atomic<void*> next_{nullptr};
  std::atomic<int64_t> taken_{0};
  std::atomic<int64_t> passed_{0};
};

template <class Function>
struct HookOf : Hook {
  using Hook::Hook;
  Function* own() { return reinterpret_cast<Function*>(next()); }
};

// A base for the Handlers of calls that move no data, which the report leaves out.
struct Unreported {};

// A base for those that want no call.
struct LeftToMpi : Unreported {
  static bool wants(auto...) { return false; }
  static int run(auto& hook, auto... arguments) { return hook.own()(arguments...); }
};

// Whether the program has freed active requests. Any call may tell it that their data has come, so each delivers it.
extern std::atomic<bool> has_freed_requests;

// Ends a call that was inside gpuferry, or that may have to deliver. Returns `code`, unless a handler jumps out.
int leave(int code);

// MPI's code for the exception in flight, whose handler has been told.
int code_of_exception() noexcept;

// Ends a call with what `body` returns or throws.
int leave_after(auto body) {
  int code = MPI_SUCCESS;
  try {
    code = body();
  } catch (...) {
    code = code_of_exception();
  }
  return leave(code);
}

// A Handler has wants(arguments...), which must be quick, and run(hook, arguments...) for the calls that it wants. For
// calls with host memory that tickets bear on, it may also have watches(arguments...) and watch(hook, what that gave,
// arguments...). The report counts those as MPI's. Or it may have follow(hook, arguments...), for after MPI's own call
// has succeeded.
template <class Handler, class Function, class... Arguments>
int dispatch(HookOf<Function>& hook, Arguments... arguments) {
  is_inside = true;
  const bool is_wanted = Handler::wants(arguments...);
  deferred_handlers = 0;  // the call itself will find the same errors
  if constexpr (!std::is_base_of_v<Unreported, Handler>) hook.count(is_wanted);
  if (is_wanted) return leave_after([&] { return Handler::run(hook, arguments...); });
  if constexpr (requires { Handler::watches(arguments...); }) {
    const auto watched = Handler::watches(arguments...);
    deferred_handlers = 0;
    if (watched) return leave_after([&] { return Handler::watch(hook, watched, arguments...); });
  }
  forget_chosen_buffer();
  is_inside = false;
  const auto call = [&] { return hook.own()(arguments...); };
  int code = MPI_SUCCESS;
  if constexpr (requires { Handler::follow(hook, arguments...); }) {
    const drop_in::Outcome outcome = callbacks().observe(call);
    is_inside = !outcome.has_failed;
    if (is_inside) return leave_after([&] { return Handler::follow(hook, arguments...); });
    code = outcome.code;
  } else {
    code = call();
  }
  return has_freed_requests.load(std::memory_order_relaxed) ? leave(code) : code;
}

template <class Handler, class Function, class... Arguments>
int intercept(HookOf<Function>& hook, const void* called_from, Arguments... arguments) {
  Function* const own = hook.own();
  if (Hook::is_in_core(called_from)) return own(arguments...);
  if (!is_inside && !is_in_call()) return dispatch<Handler>(hook, arguments...);
  if (!callbacks().are_admitted) return own(arguments...);
  const auto call = [=, &hook] { return dispatch<Handler>(hook, arguments...); };
  return call_from_callback(std::ref(call));
}

template <class... Arguments>
auto last_of(const std::tuple<Arguments...>& arguments) {
  return std::get<sizeof...(Arguments) - 1>(arguments);
}

template <class Tuple, class Last>
constexpr bool kEndsIn = std::is_same_v<std::tuple_element_t<std::tuple_size_v<Tuple> - 1, Tuple>, Last>;

template <size_t Index, class Function>
struct ParameterOf;
template <size_t Index, class... Parameters>
struct ParameterOf<Index, int(Parameters...)> {
  using Type = std::tuple_element_t<Index, std::tuple<Parameters...>>;
};

}  // namespace gpuferry::pmpi

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GPUFERRY_LIST_1(X, name) X(name, 0)
#define GPUFERRY_LIST_2(X, name) GPUFERRY_LIST_1(X, name), X(name, 1)
#define GPUFERRY_LIST_3(X, name) GPUFERRY_LIST_2(X, name), X(name, 2)
#define GPUFERRY_LIST_4(X, name) GPUFERRY_LIST_3(X, name), X(name, 3)
#define GPUFERRY_LIST_5(X, name) GPUFERRY_LIST_4(X, name), X(name, 4)
#define GPUFERRY_LIST_6(X, name) GPUFERRY_LIST_5(X, name), X(name, 5)
#define GPUFERRY_LIST_7(X, name) GPUFERRY_LIST_6(X, name), X(name, 6)
#define GPUFERRY_LIST_8(X, name) GPUFERRY_LIST_7(X, name), X(name, 7)
#define GPUFERRY_LIST_9(X, name) GPUFERRY_LIST_8(X, name), X(name, 8)
#define GPUFERRY_LIST_10(X, name) GPUFERRY_LIST_9(X, name), X(name, 9)
#define GPUFERRY_LIST_11(X, name) GPUFERRY_LIST_10(X, name), X(name, 10)
#define GPUFERRY_LIST_12(X, name) GPUFERRY_LIST_11(X, name), X(name, 11)
#define GPUFERRY_LIST_13(X, name) GPUFERRY_LIST_12(X, name), X(name, 12)
#define GPUFERRY_PARAMETER(name, index) gpuferry::pmpi::ParameterOf<index, decltype(name)>::Type argument##index
#define GPUFERRY_ARGUMENT(name, index) argument##index

// Defines <name> and P<name> with the `arity` parameters that mpi.h gives them. The rest names the Handler.
#define GPUFERRY_INTERCEPT_NAMED(name, arity, ...)                                                 \
  extern "C" GPUFERRY_API int name(GPUFERRY_LIST_##arity(GPUFERRY_PARAMETER, P##name)) {           \
    static constinit gpuferry::pmpi::HookOf<decltype(P##name)> hook("P" #name);                    \
    return gpuferry::pmpi::intercept<__VA_ARGS__>(hook, __builtin_return_address(0),               \
                                                  GPUFERRY_LIST_##arity(GPUFERRY_ARGUMENT, name)); \
  }                                                                                                \
  extern "C" GPUFERRY_API int P##name(GPUFERRY_LIST_##arity(GPUFERRY_PARAMETER, P##name)) __attribute__((alias(#name)));

#define GPUFERRY_INTERCEPT(name, ...) GPUFERRY_INTERCEPT_NAMED(MPI_##name, __VA_ARGS__)

#if MPI_VERSION >= 4
#define GPUFERRY_INTERCEPT_LARGE(...) GPUFERRY_INTERCEPT(__VA_ARGS__)
#else
#define GPUFERRY_INTERCEPT_LARGE(...)
#endif

// Also its large-count form, where the MPI has one.
#define GPUFERRY_INTERCEPT_WITH_C(name, ...) \
  GPUFERRY_INTERCEPT(name, __VA_ARGS__) GPUFERRY_INTERCEPT_LARGE(name##_c, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
