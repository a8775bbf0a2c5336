gpuferry_add_test_program(test_stress calls.cpp drop_in.cpp endpoint.cpp faults.cpp growth.cpp ring.cpp stress.cpp
  traffic.cpp workspace.cpp)
target_link_libraries(test_stress PRIVATE gpuferry)
gpuferry_optimize(workspace.cpp)

gpuferry_add_test(stress COMMAND test_stress RANKS 3 GPU)
gpuferry_add_test(stress.aware COMMAND test_stress RANKS 4
  ENVIRONMENT GPUFERRY_EMULATED_READABLE=1 TEST_ROUTES=auto,packed,direct,fast-auto TEST_SEED=1000)
gpuferry_add_test(stress.threads COMMAND test_stress [threads] RANKS 3 GPU
  ENVIRONMENT TEST_THREADS=1 TEST_ROUTES=auto,fast-auto,fast-zero-copy,fast-pipelined,fast-tiny LABELS threads)
gpuferry_add_test(stress.faults COMMAND test_stress [faults] RANKS 2)
gpuferry_add_test(stress.faults.pipelined COMMAND test_stress [faults] RANKS 2
  ENVIRONMENT TEST_THREADS=1 TEST_ROUTES=fast-pipelined)
gpuferry_add_test(stress.growth COMMAND test_stress [growth] RANKS 2 ENVIRONMENT TEST_ROUTES=auto,fast-peer,fast-tiny)
# Ranks count as being on different nodes, and Open MPI goes over TCP on loopback. MPICH 4.0 does not: over UCX's TCP
# its MPI_Finalize hangs now and then, in any program. Over UCX, MPICH 5.0 hangs on MPI_ANY_SOURCE across nodes.
set(no_shared_memory MPIR_CVAR_NOLOCAL=1)
if(MPI_C_VERSION VERSION_GREATER_EQUAL 5)
  set(no_shared_memory "")
endif()
gpuferry_add_test(stress.nodes COMMAND test_stress "*model" RANKS 4
  ENVIRONMENT TEST_THREADS=1 GPUFERRY_RANKS_PER_NODE=2 TEST_ROUTES=fast-auto,fast-whole,fast-tiny TEST_SEED=2000
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp ${no_shared_memory})

gpuferry_add_drop_in_test(stress.drop_in COMMAND test_stress [drop-in] RANKS 3 GPU)
gpuferry_add_drop_in_test(stress.drop_in.plain_rank COMMAND test_stress [drop-in] RANKS 2 PLAIN_RANKS 1 GPU
  ENVIRONMENT TEST_SEED=3000)
gpuferry_add_drop_in_test(stress.drop_in.tiny COMMAND test_stress [drop-in] RANKS 2 GPU
  ENVIRONMENT GPUFERRY_ZERO_COPY=1 GPUFERRY_INLINE_LIMIT=64 GPUFERRY_CHUNK_SIZE=16K GPUFERRY_PEER_SLAB=64K
    GPUFERRY_SHARED_SLAB=16K TEST_SEED=4000 TEST_PHASES=2)
gpuferry_add_drop_in_test(stress.drop_in.nodes COMMAND test_stress [drop-in] RANKS 3
  ENVIRONMENT GPUFERRY_DROP_IN=everywhere GPUFERRY_RANKS_PER_NODE=2 TEST_THREADS=1 TEST_SEED=5000 TEST_PHASES=2)
gpuferry_add_drop_in_test(stress.drop_in.soak COMMAND test_stress [drop-in-soak] RANKS 2 GPU)
gpuferry_add_drop_in_test(stress.drop_in.threads COMMAND test_stress [drop-in-threads] RANKS 2 GPU
  ENVIRONMENT TEST_THREADS=1 LABELS threads)
