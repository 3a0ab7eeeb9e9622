! SPDX-License-Identifier: MIT
! Every call once, on two ranks. Each binding of fortran.F90 includes this.
  integer :: e, me, other, a(2), b(2), i
  integer, volatile :: far, sums(2), got
  integer :: ones(2) = [1, 1], back(2) = [1, 0], bytes(2) = [4, 0]
  integer(kind=MPI_ADDRESS_KIND) :: at(1), room
  double precision :: x(2)
  complex :: z(1)
  logical :: l(2)
  integer :: cells(4)
  pointer (address, cells)

  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call MPI_Comm_rank(comm, me, e)
  other = 1 - me
  e = -1
  call MPI_Barrier(comm, e)
  call check(e == 0, 'barrier')

  x = [1d0, 2d0] * (me + 1)
  call MPI_Allreduce(MPI_IN_PLACE, x, 2, MPI_DOUBLE_PRECISION, MPI_SUM, comm, e)
  call check(all(x == [3d0, 6d0]), 'allreduce in place')
  z = cmplx(me, 1)
  call MPI_Allreduce(MPI_IN_PLACE, z, 1, MPI_COMPLEX, MPI_SUM, comm, e)
  call check(z(1) == (1, 2), 'complex')
  l = [.true., me == 0]
  call MPI_Allreduce(MPI_IN_PLACE, l, 2, MPI_LOGICAL, MPI_LAND, comm, e)
  call check(l(1) .and. .not. l(2), 'logical')
  a = [5 - me, me]
  call MPI_Allreduce(MPI_IN_PLACE, a, 1, MPI_2INTEGER, MPI_MINLOC, comm, e)
  call check(all(a == [4, 1]), 'minloc')

  a = [1, 2] + 10 * me
  call MPI_Iallreduce(a, sums, 2, MPI_INTEGER, MPI_SUM, comm, requests(1), e)
  call MPI_Irecv(got, 1, MPI_INTEGER, other, 0, comm, requests(2), e)
  call MPI_Ibarrier(comm, requests(3), e)
  call MPI_Send(me, 1, MPI_INTEGER, other, 0, comm, e)
  call MPI_Waitany(3, requests, i, MPI_STATUS_IGNORE, e)
  call check(i >= 0 .and. i <= 3, 'waitany')
  call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, e)
  call check(all(sums == [12, 14]) .and. got == other, 'iallreduce')
  types = MPI_INTEGER
  call MPI_Ialltoallw(a, ones, bytes, types, sums, ones, bytes, types, comm, requests(1), e)
  l = .false.
  do while (.not. l(1))
    call MPI_Test(requests(1), l(1), MPI_STATUS_IGNORE, e)
  end do
  call check(all(sums == [11, 1] + other), 'ialltoallw')
  l = .true.
  call MPI_Cart_create(comm, 1, [2], l, .false., ring, e)
  call MPI_Ineighbor_allgather(me, 1, MPI_INTEGER, sums, 1, MPI_INTEGER, ring, requests(1), e)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  call check(all(sums == other), 'a request of the host')
  call MPI_Comm_free(ring, e)
#ifndef WITHOUT_PERSISTENT
  call MPI_Allreduce_init(MPI_IN_PLACE, sums, 2, MPI_INTEGER, MPI_SUM, comm, &
                          MPI_INFO_NULL, requests(1), e)
  call MPI_Barrier_init(comm, MPI_INFO_NULL, requests(2), e)
  call MPI_Startall(2, requests, e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  call MPI_Start(requests(1), e)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  call check(all(sums == 2), 'persistent')
  call MPI_Request_free(requests(1), e)
  call MPI_Request_free(requests(2), e)
#endif

  a = [1, 2] + 10 * me
  call MPI_Reduce(a, b, 2, MPI_INTEGER, MPI_SUM, 1, comm, e)
  call check(me == 0 .or. all(b == [12, 14]), 'reduce')
  call MPI_Scan(a, b, 2, MPI_INTEGER, MPI_SUM, comm, e)
  call check(b(1) == 1 + 11 * me, 'scan')
  call MPI_Exscan(a, b, 2, MPI_INTEGER, MPI_SUM, comm, e)
  call check(me == 0 .or. b(2) == 2, 'exscan')
  call MPI_Reduce_scatter(a, b, ones, MPI_INTEGER, MPI_SUM, comm, e)
  call check(b(1) == 12 + 2 * me, 'reduce_scatter')
  call MPI_Reduce_scatter_block(a, b, 1, MPI_INTEGER, MPI_MAX, comm, e)
  call check(b(1) == 11 + me, 'reduce_scatter_block')

  call MPI_Gather(a, 1, MPI_INTEGER, b, 1, MPI_INTEGER, 1, comm, e)
  call check(me == 0 .or. all(b == [1, 11]), 'gather')
  call MPI_Gatherv(a, 1, MPI_INTEGER, b, ones, back, MPI_INTEGER, 0, comm, e)
  call check(me == 1 .or. all(b == [11, 1]), 'gatherv')
  call MPI_Scatter(a, 1, MPI_INTEGER, b, 1, MPI_INTEGER, 1, comm, e)
  call check(b(1) == 11 + me, 'scatter')
  call MPI_Scatterv(a, ones, back, MPI_INTEGER, b, 1, MPI_INTEGER, 0, comm, e)
  call check(b(1) == 1 + other, 'scatterv')
  b = a
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b, 1, MPI_INTEGER, comm, e)
  call check(all(b == [1, 12]), 'allgather in place')
  call MPI_Allgatherv(a, 1, MPI_INTEGER, b, ones, back, MPI_INTEGER, comm, e)
  call check(all(b == [11, 1]), 'allgatherv')
  call MPI_Alltoall(a, 1, MPI_INTEGER, b, 1, MPI_INTEGER, comm, e)
  call check(all(b == [1, 11] + me), 'alltoall')
  call MPI_Alltoallv(a, ones, back, MPI_INTEGER, b, ones, back, MPI_INTEGER, comm, e)
  call check(all(b == [11, 1] + other), 'alltoallv')
  b = 0
  types = MPI_INTEGER
  call MPI_Alltoallw(a, ones, bytes, types, b, ones, bytes, types, comm, e)
  call check(all(b == [11, 1] + other), 'alltoallw')

  far = 7 * other
  call MPI_Get_address(far, at(1), e)
  call MPI_Type_create_hindexed(1, ones, at, MPI_INTEGER, types(1), e)
  call MPI_Type_commit(types(1), e)
  call MPI_Bcast(MPI_BOTTOM, 1, types(1), 0, comm, e)
  call check(far == 7, 'bcast at MPI_BOTTOM')
  call MPI_Type_free(types(1), e)
  call MPI_Comm_free(comm, e)

  room = 16
  call MPI_Alloc_mem(room, MPI_INFO_NULL, base, e)
  address = transfer(base, address)
  cells = [(i, i = 1, 4)]
  call MPI_Free_mem(cells, e)
  call check(e == 0, 'free_mem')
