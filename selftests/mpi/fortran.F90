! SPDX-License-Identifier: MIT
! The same calls through each binding. WITH_MODULES: this compiler can read the MPI's.

subroutine check(good, what)
  logical :: good
  character(*) :: what

  if (.not. good) error stop 'wrong: ' // what
end subroutine

subroutine by_header()
  implicit none
  include 'mpif.h'
  integer :: comm, ring, types(2), requests(3)
  integer(kind=MPI_ADDRESS_KIND) :: base
#include "calls.inc"
  print '(a)', 'ran mpif.h'
end subroutine

#ifdef WITH_MODULES
subroutine by_module()
  use mpi
  implicit none
  integer :: comm, ring, types(2), requests(3)
  integer(kind=MPI_ADDRESS_KIND) :: base
#include "calls.inc"
  print '(a)', 'ran mpi'
end subroutine

subroutine by_f08()
  use, intrinsic :: iso_c_binding, only: c_ptr
  use mpi_f08
  implicit none
  type(MPI_Comm) :: comm, ring
  type(MPI_Request) :: requests(3)
  type(MPI_Datatype) :: types(2)
  type(c_ptr) :: base
#include "calls.inc"
  print '(a)', 'ran mpi_f08'
end subroutine
#endif

program bindings
#ifdef WITH_MODULES
  use mpi_f08
  implicit none

  call MPI_Init()
  call by_header()
  call by_module()
  call by_f08()
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Finalize()
#else
  implicit none
  include 'mpif.h'
  integer :: e

  call MPI_Init(e)
  call by_header()
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Finalize(e)
#endif
end program
