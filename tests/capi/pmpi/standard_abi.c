/* Stands in for MPI 5's libmpi_abi, by the answer that only it gives. */
int MPI_Abi_get_version(int* major, int* minor) {
  *major = 1;
  *minor = 0;
  return 0;
}
