// The program's error handlers may call MPI, throw or jump out. So while a call is inside gpuferry they are only noted,
// and run once it has left.
#pragma once

#include <cstddef>
#include <functional>

namespace gpuferry::pmpi {

// While this is set, calls come from gpuferry or from inside MPI, and go straight to MPI.
extern thread_local constinit bool is_inside;

// How many calls of handlers this thread has noted. Lowering it forgets the last ones.
extern thread_local constinit size_t deferred_handlers;

// It may not return, so no caller may hold anything that needs a destructor.
void run_deferred_handlers();

// Makes an MPI call of the program's, from a callback that MPI runs while this thread is inside gpuferry.
int call_from_callback(const std::function<int()>& call);

}  // namespace gpuferry::pmpi
