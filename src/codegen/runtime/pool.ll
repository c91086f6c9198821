; The thread pool, which runs one loop at a time. `docs/runtime.md` describes its behaviour.
; `@relax`, the instruction that a spinning thread waits with, is appended for the architecture.

; As `abi::Failure` and the start of `abi::Context`: failure, threads, stride.
%Failure = type [3 x i64]
%Context = type { %Failure, i64, i64 }

; One participant. Seat 0 is the caller's, and each other has a worker. The fields are its state, the
; next iteration of its share, the end of its share, and the semaphore that it parks on.
; The states, and who leaves each:
;   0 idle      the caller, by offering; or the worker, by parking
;   1 offered   the worker, by starting; or the caller, by withdrawing the offer
;   2 running   the worker, by finishing
;   3 parked    the caller, by offering, and it then posts the semaphore
%Seat = type { i64, i64, i64, [13 x i64] }
@seats = internal global [256 x %Seat] zeroinitializer, align 128

; The loop: the caller's context, the task, its words, the number of participants, the size of the
; least chunk, and the first iteration of the lowest chunk that failed. It changes only while no
; worker runs, but for that last field.
%Job = type { ptr, ptr, ptr, i64, i64, i64 }
@job = internal global %Job zeroinitializer, align 128
@caller_cpu = internal global i32 -1

; The failure of that lowest chunk, and a lock on it.
@failure_lock = internal global i32 0, align 128
@failure_status = internal global i32 0
@failure = internal global %Failure zeroinitializer

; A lock on the whole pool. Its holder alone uses the other two.
@busy = internal global i32 0, align 128
@workers = internal global i64 0
@watches_fork = internal global i1 false

declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sched_getcpu()
declare i32 @sched_setaffinity(i32, i64, ptr)
declare i32 @sched_yield()
declare i32 @sem_init(ptr, i32, i32)
declare i32 @sem_post(ptr)
declare i32 @sem_wait(ptr)
declare i32 @sigdelset(ptr, i32)
declare i32 @sigfillset(ptr)
declare i64 @torsh_clock()

; Runs the iterations 0..%count of a task, and gives the status of the lowest that fails.
define i32 @torsh_dispatch(ptr %context, ptr %task, ptr %words, i64 %count) nounwind {
  %threads.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %threads = load i64, ptr %threads.at
  %participants = call i64 @llvm.umin.i64(i64 %threads, i64 %count)
  %is_shared = icmp ugt i64 %participants, 1
  br i1 %is_shared, label %look, label %alone

; Looking first keeps a loop inside a task from fighting over the lock's cache line.
look:
  %busy = load atomic i32, ptr @busy monotonic, align 4
  %looks_free = icmp eq i32 %busy, 0
  br i1 %looks_free, label %lock, label %alone

lock:
  %was_busy = atomicrmw xchg ptr @busy, i32 1 acquire
  %is_mine = icmp eq i32 %was_busy, 0
  br i1 %is_mine, label %together, label %alone

alone:
  %own_status = call i32 %task(ptr %context, ptr %words, i64 0, i64 %count)
  ret i32 %own_status

together:
  call void @hire(i64 %participants)
  store ptr %context, ptr @job
  store ptr %task, ptr getelementptr (%Job, ptr @job, i64 0, i32 1)
  store ptr %words, ptr getelementptr (%Job, ptr @job, i64 0, i32 2)
  store i64 %participants, ptr getelementptr (%Job, ptr @job, i64 0, i32 3)
  store i64 -1, ptr getelementptr (%Job, ptr @job, i64 0, i32 5)
  %cpu = call i32 @sched_getcpu()
  store atomic i32 %cpu, ptr @caller_cpu monotonic, align 4
  call void @deal(i64 %count, i64 %participants)
  call void @offer(i64 %participants)
  call void @participate(i64 0)
  call void @join(i64 %participants)
  %lowest = load i64, ptr getelementptr (%Job, ptr @job, i64 0, i32 5)
  %any_failed = icmp ne i64 %lowest, -1
  br i1 %any_failed, label %report, label %unlock

report:
  %failure = load %Failure, ptr @failure
  store %Failure %failure, ptr %context
  %failure_status = load i32, ptr @failure_status
  br label %unlock

unlock:
  %status = phi i32 [ 0, %together ], [ %failure_status, %report ]
  store atomic i32 0, ptr @busy release, align 4
  ret i32 %status
}

; Starts workers until there are enough. If one cannot start, the others steal all of its share.
define internal void @hire(i64 %participants) nounwind {
  br label %count

count:
  %workers = load i64, ptr @workers
  %number = add i64 %workers, 1
  %is_short = icmp ult i64 %number, %participants
  br i1 %is_short, label %prepare, label %done

prepare:
  %watches_fork = load i1, ptr @watches_fork
  br i1 %watches_fork, label %start, label %watch

watch:
  call i32 @pthread_atfork(ptr null, ptr null, ptr @forget_workers)
  store i1 true, ptr @watches_fork
  br label %start

start:
  %seat = getelementptr %Seat, ptr @seats, i64 %number
  %semaphore = getelementptr %Seat, ptr %seat, i64 0, i32 3
  store i64 0, ptr %seat
  call i32 @sem_init(ptr %semaphore, i32 0, i32 0)
  call void @start_worker(i64 %number)
  store i64 %number, ptr @workers
  br label %count

done:
  ret void
}

; A thread starts with its maker's signal mask. A signal to the process is for the host's threads, so
; a worker takes only those that its own instructions cause, and a profiler's.
define internal void @start_worker(i64 %number) nounwind {
  %thread = alloca i64
  %blocked = alloca [16 x i64]
  %before = alloca [16 x i64]
  call i32 @sigfillset(ptr %blocked)
  call i32 @sigdelset(ptr %blocked, i32 4) ; SIGILL
  call i32 @sigdelset(ptr %blocked, i32 5) ; SIGTRAP
  call i32 @sigdelset(ptr %blocked, i32 7) ; SIGBUS
  call i32 @sigdelset(ptr %blocked, i32 8) ; SIGFPE
  call i32 @sigdelset(ptr %blocked, i32 11) ; SIGSEGV
  call i32 @sigdelset(ptr %blocked, i32 27) ; SIGPROF
  call i32 @sigdelset(ptr %blocked, i32 31) ; SIGSYS
  call i32 @pthread_sigmask(i32 0, ptr %blocked, ptr %before) ; SIG_BLOCK
  %argument = inttoptr i64 %number to ptr
  call i32 @pthread_create(ptr %thread, ptr null, ptr @work, ptr %argument)
  call i32 @pthread_sigmask(i32 2, ptr %before, ptr null) ; SIG_SETMASK
  ret void
}

; The child of a fork has none of the other threads, so it holds no lock and must hire anew.
define internal void @forget_workers() nounwind {
  store i64 0, ptr @workers
  store i32 0, ptr @busy
  store i32 0, ptr @failure_lock
  ret void
}

; Gives each seat a contiguous share, and makes the least chunk a sixteenth of one.
define internal void @deal(i64 %count, i64 %participants) nounwind {
entry:
  %each = udiv i64 %count, %participants
  %left_over = urem i64 %count, %participants
  %sixteenth = lshr i64 %each, 4
  %least = add i64 %sixteenth, 1
  store i64 %least, ptr getelementptr (%Job, ptr @job, i64 0, i32 4)
  br label %share

share:
  %number = phi i64 [ 0, %entry ], [ %following, %share ]
  %first = phi i64 [ 0, %entry ], [ %end, %share ]
  %is_longer = icmp ult i64 %number, %left_over
  %extra = zext i1 %is_longer to i64
  %size = add i64 %each, %extra
  %end = add i64 %first, %size
  %next.at = getelementptr %Seat, ptr @seats, i64 %number, i32 1
  %end.at = getelementptr %Seat, ptr @seats, i64 %number, i32 2
  store i64 %first, ptr %next.at
  store i64 %end, ptr %end.at
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %participants
  br i1 %more, label %share, label %done

done:
  ret void
}

; Offers the job to each worker, and wakes those that are parked.
define internal void @offer(i64 %participants) nounwind {
entry:
  br label %each

each:
  %number = phi i64 [ 1, %entry ], [ %following, %offered ]
  %seat = getelementptr %Seat, ptr @seats, i64 %number
  %state = atomicrmw xchg ptr %seat, i64 1 release
  %is_parked = icmp eq i64 %state, 3
  br i1 %is_parked, label %wake, label %offered

wake:
  %semaphore = getelementptr %Seat, ptr %seat, i64 0, i32 3
  call i32 @sem_post(ptr %semaphore)
  br label %offered

offered:
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %participants
  br i1 %more, label %each, label %done

done:
  ret void
}

; Waits for the workers that started, and withdraws the offer from the rest.
define internal void @join(i64 %participants) nounwind {
entry:
  br label %each

each:
  %number = phi i64 [ 1, %entry ], [ %following, %left ]
  %seat = getelementptr %Seat, ptr @seats, i64 %number
  br label %look

look:
  %state = load atomic i64, ptr %seat acquire, align 8
  switch i64 %state, label %left [ i64 1, label %withdraw  i64 2, label %wait ]

withdraw:
  cmpxchg ptr %seat, i64 1, i64 0 monotonic monotonic
  br label %look

wait:
  call void @spin_while(ptr %seat, i64 2)
  br label %look

left:
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %participants
  br i1 %more, label %each, label %done

done:
  ret void
}

; Returns once the seat is not in this state, or after some tens of microseconds. Then it first lets
; any other thread have the CPU, since that may be the one it is waiting for.
define internal void @spin_while(ptr %seat, i64 %state) nounwind {
entry:
  br label %look

look:
  %spins = phi i32 [ 0, %entry ], [ %more_spins, %pause ]
  %now = load atomic i64, ptr %seat monotonic, align 8
  %is_same = icmp eq i64 %now, %state
  br i1 %is_same, label %pause, label %done

pause:
  call void @relax()
  %more_spins = add i32 %spins, 1
  %is_patient = icmp ult i32 %more_spins, 1024
  br i1 %is_patient, label %look, label %yield

yield:
  call i32 @sched_yield()
  br label %done

done:
  ret void
}

; Runs a participant's own share, and then what is left of each other's.
define internal void @participate(i64 %self) nounwind {
entry:
  %callers = load ptr, ptr @job
  %stride.at = getelementptr %Context, ptr %callers, i64 0, i32 2
  %stride = load i64, ptr %stride.at
  %distance = mul i64 %self, %stride
  %context = getelementptr i8, ptr %callers, i64 %distance
  %participants = load i64, ptr getelementptr (%Job, ptr @job, i64 0, i32 3)
  br label %each

each:
  %owner = phi i64 [ %self, %entry ], [ %following, %each ]
  call void @drain(i64 %owner, ptr %context)
  %above = add i64 %owner, 1
  %wraps = icmp eq i64 %above, %participants
  %following = select i1 %wraps, i64 0, i64 %above
  %more = icmp ne i64 %following, %self
  br i1 %more, label %each, label %done

done:
  ret void
}

; Runs chunks of one share, each half of what is left of it: few chunks, of which the last are small
; enough to even out the threads. What lies past a failure is skipped; what lies before must run.
define internal void @drain(i64 %owner, ptr %context) nounwind {
  %task = load ptr, ptr getelementptr (%Job, ptr @job, i64 0, i32 1)
  %words = load ptr, ptr getelementptr (%Job, ptr @job, i64 0, i32 2)
  %least = load i64, ptr getelementptr (%Job, ptr @job, i64 0, i32 4)
  %next.at = getelementptr %Seat, ptr @seats, i64 %owner, i32 1
  %end.at = getelementptr %Seat, ptr @seats, i64 %owner, i32 2
  %end = load i64, ptr %end.at
  br label %look

look:
  %first = load atomic i64, ptr %next.at monotonic, align 8
  %lowest = load atomic i64, ptr getelementptr (%Job, ptr @job, i64 0, i32 5) monotonic, align 8
  %limit = call i64 @llvm.umin.i64(i64 %end, i64 %lowest)
  %is_wanted = icmp ult i64 %first, %limit
  br i1 %is_wanted, label %claim, label %done

claim:
  %left = sub i64 %end, %first
  %half = lshr i64 %left, 1
  %wanted = call i64 @llvm.umax.i64(i64 %half, i64 %least)
  %size = call i64 @llvm.umin.i64(i64 %wanted, i64 %left)
  %stop = add i64 %first, %size
  %exchange = cmpxchg ptr %next.at, i64 %first, i64 %stop monotonic monotonic
  %is_mine = extractvalue { i64, i1 } %exchange, 1
  br i1 %is_mine, label %run, label %look

run:
  %status = call i32 %task(ptr %context, ptr %words, i64 %first, i64 %stop)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %record, label %look

record:
  call void @record_failure(ptr %context, i64 %first, i32 %status)
  br label %done

done:
  ret void
}

; Keeps the failure in %context, unless a lower chunk has failed.
define internal void @record_failure(ptr %context, i64 %first, i32 %status) nounwind {
  br label %lock

lock:
  %was_locked = atomicrmw xchg ptr @failure_lock, i32 1 acquire
  %is_mine = icmp eq i32 %was_locked, 0
  br i1 %is_mine, label %compare, label %lock

compare:
  %lowest = atomicrmw umin ptr getelementptr (%Job, ptr @job, i64 0, i32 5), i64 %first monotonic
  %is_lowest = icmp ult i64 %first, %lowest
  br i1 %is_lowest, label %keep, label %unlock

keep:
  %failure = load %Failure, ptr %context
  store %Failure %failure, ptr @failure
  store i32 %status, ptr @failure_status
  br label %unlock

unlock:
  store atomic i32 0, ptr @failure_lock release, align 4
  ret void
}

; A worker's life. It parks after 400 microseconds without a job: longer than the serial stretches
; of a model, and some tens of times what waking it costs.
define internal ptr @work(ptr %argument) nounwind {
  %self = ptrtoint ptr %argument to i64
  %seat = getelementptr %Seat, ptr @seats, i64 %self
  %semaphore = getelementptr %Seat, ptr %seat, i64 0, i32 3
  br label %idle

idle:
  %since = call i64 @torsh_clock()
  br label %spin

spin:
  call void @avoid_caller()
  call void @spin_while(ptr %seat, i64 0)
  %starting = cmpxchg ptr %seat, i64 1, i64 2 acquire monotonic
  %has_job = extractvalue { i64, i1 } %starting, 1
  br i1 %has_job, label %run, label %tire

run:
  call void @participate(i64 %self)
  store atomic i64 0, ptr %seat release, align 8
  br label %idle

tire:
  %now = call i64 @torsh_clock()
  %waited = sub i64 %now, %since
  %is_tired = icmp ugt i64 %waited, 400000
  br i1 %is_tired, label %park, label %spin

park:
  %parking = cmpxchg ptr %seat, i64 0, i64 3 monotonic monotonic
  %is_parked = extractvalue { i64, i1 } %parking, 1
  br i1 %is_parked, label %sleep, label %spin

sleep:
  %error = call i32 @sem_wait(ptr %semaphore)
  %was_interrupted = icmp ne i32 %error, 0
  br i1 %was_interrupted, label %sleep, label %idle
}

; Linux may wake a thread on its waker's CPU and leave both there. Taking that CPU out of this
; thread's affinity moves it at once, and putting it back leaves it free to go anywhere.
define internal void @avoid_caller() nounwind {
  %allowed = alloca [16 x i64]
  %cpu = call i32 @sched_getcpu()
  %caller_cpu = load atomic i32, ptr @caller_cpu monotonic, align 4
  %is_shared = icmp eq i32 %cpu, %caller_cpu
  %fits = icmp ult i32 %cpu, 1024
  %should_move = and i1 %is_shared, %fits
  br i1 %should_move, label %ask, label %done

ask:
  %error = call i32 @sched_getaffinity(i32 0, i64 128, ptr %allowed)
  %is_known = icmp eq i32 %error, 0
  br i1 %is_known, label %move, label %done

move:
  %position = lshr i32 %cpu, 3
  %place = and i32 %cpu, 7
  %bit.wide = shl i32 1, %place
  %bit = trunc i32 %bit.wide to i8
  %byte.at = getelementptr i8, ptr %allowed, i32 %position
  %byte = load i8, ptr %byte.at
  %others = xor i8 %bit, -1
  %narrowed = and i8 %byte, %others
  store i8 %narrowed, ptr %byte.at
  call i32 @sched_setaffinity(i32 0, i64 128, ptr %allowed)
  store i8 %byte, ptr %byte.at
  call i32 @sched_setaffinity(i32 0, i64 128, ptr %allowed)
  br label %done

done:
  ret void
}
