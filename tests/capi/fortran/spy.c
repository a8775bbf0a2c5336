/* Stands in for two calls of the library, to see what they are given. */
#include <gpuferry.h>

int64_t spied_stream, spied_count;

int gpuferry_ssend(const void* buf, MPI_Count count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
                   gpuferry_stream stream) {
  (void)buf, (void)type, (void)dest, (void)tag, (void)comm;
  spied_stream = (intptr_t)stream;
  spied_count = count;
  return GPUFERRY_SUCCESS;
}

int gpuferry_array_send(gpuferry_send_mode mode, const gpuferry_array* buf, int dest, int tag, MPI_Comm comm,
                        gpuferry_stream stream, gpuferry_form form, gpuferry_request* request) {
  (void)form, (void)request;
  MPI_Count count = 1;
  for (int dimension = 0; dimension < buf->dims; ++dimension) count *= buf->extents[dimension];
  if (mode != GPUFERRY_SEND_SYNCHRONOUS) return GPUFERRY_ERROR_INTERNAL;
  return gpuferry_ssend(buf->address, count, buf->element, dest, tag, comm, stream);
}
