; The part of the runtime that needs no threads: growing a slot, and reading the clock.

; As `abi::Slot`: data, capacity, owned.
%Slot = type { ptr, i64, ptr }

declare i32 @clock_gettime(i32, ptr)
declare void @free(ptr)
declare i32 @madvise(ptr, i64, i32)
declare i32 @posix_memalign(ptr, i64, i64)

; Gives a slot at least %bytes of new memory, and tells whether it could. From 1 MiB on that is whole
; huge pages of 2 MiB, which the address cache covers far more of. Less is aligned to a cache line.
define i1 @torsh_grow(ptr %slot, i64 %bytes) nounwind {
  %memory.at = alloca ptr
  %owned.at = getelementptr %Slot, ptr %slot, i64 0, i32 2
  %old = load ptr, ptr %owned.at
  call void @free(ptr %old)
  store %Slot zeroinitializer, ptr %slot

  %is_large = icmp uge i64 %bytes, 1048576
  %alignment = select i1 %is_large, i64 2097152, i64 64
  %negated = sub i64 0, %bytes
  %shortfall = urem i64 %negated, %alignment
  %capacity = add i64 %bytes, %shortfall
  %error = call i32 @posix_memalign(ptr %memory.at, i64 %alignment, i64 %capacity)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %fail, label %keep

keep:
  %memory = load ptr, ptr %memory.at
  %capacity.at = getelementptr %Slot, ptr %slot, i64 0, i32 1
  store ptr %memory, ptr %slot
  store i64 %capacity, ptr %capacity.at
  store ptr %memory, ptr %owned.at
  br i1 %is_large, label %advise, label %done

advise:
  call i32 @madvise(ptr %memory, i64 %capacity, i32 14) ; MADV_HUGEPAGE
  br label %done

done:
  ret i1 true

fail:
  ret i1 false
}

; Nanoseconds since some fixed time.
define i64 @torsh_clock() nounwind {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 1, ptr %time) ; CLOCK_MONOTONIC
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  ret i64 %now
}
