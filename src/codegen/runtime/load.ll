; Makes the functions of a C library ready: picks the code for this CPU, and computes its constants.
; `export/tables.rs` describes the records, and defines the tables.

%Slot = type { ptr, i64, ptr }
%Function = type { ptr, ptr, ptr, i64, ptr }
%Code = type { ptr, i64, ptr, ptr, i64 }
%Cpu = type { ptr, [5 x i32] }

; Each ends with a null pointer.
@torsh.cpus = external constant %Cpu
@torsh.functions = external constant ptr

; A `pthread_mutex_t`, which is free when it is all zeros.
@lock = internal global [8 x i64] zeroinitializer

; The handler is in place from the program's start, so that no fork can come between it and the lock.
@at_start = internal constant ptr @watch_fork, section ".init_array", align 8
@llvm.compiler.used = appending global [1 x ptr] [ptr @at_start], section "llvm.metadata"

declare void @free(ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @torsh.fault(ptr, i32, i64, i64, i64)
declare i160 @torsh.features()
declare i1 @torsh_grow(ptr, i64)

define internal void @watch_fork() nounwind {
  call i32 @pthread_atfork(ptr null, ptr null, ptr @free_lock)
  ret void
}

; The child of a fork lacks the thread that was loading. That had published nothing, so the child
; loads anew.
define internal void @free_lock() nounwind {
  store [8 x i64] zeroinitializer, ptr @lock
  ret void
}

; The name of the CPU whose code is used, or null if this one can run none.
define ptr @torsh.cpu() nounwind {
  %choice = call i64 @choose()
  %name.at = getelementptr %Cpu, ptr @torsh.cpus, i64 %choice
  %name = load ptr, ptr %name.at
  ret ptr %name
}

; Loads every function.
define i32 @torsh.load(ptr %error) nounwind {
entry:
  br label %each

each:
  %function.at = phi ptr [ @torsh.functions, %entry ], [ %following, %load ]
  %function = load ptr, ptr %function.at
  %is_end = icmp eq ptr %function, null
  br i1 %is_end, label %done, label %load

load:
  %status = call i32 @torsh.load_function(ptr %function, ptr %error)
  %following = getelementptr ptr, ptr %function.at, i64 1
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %fail, label %each

fail:
  ret i32 %status

done:
  ret i32 0
}

; Gives a function its code, unless it has that. A failure leaves it as it was, for another try.
define i32 @torsh.load_function(ptr %function, ptr %error) nounwind {
entry:
  call i32 @pthread_mutex_lock(ptr @lock)
  %code = load atomic ptr, ptr %function monotonic, align 8
  %is_loaded = icmp ne ptr %code, null
  br i1 %is_loaded, label %done, label %load

load:
  %outcome = call i32 @load_locked(ptr %function, ptr %error)
  br label %done

done:
  %status = phi i32 [ 0, %entry ], [ %outcome, %load ]
  call i32 @pthread_mutex_unlock(ptr @lock)
  ret i32 %status
}

define internal i32 @load_locked(ptr %function, ptr %error) nounwind {
  %slot = alloca %Slot
  %choices.at = getelementptr %Function, ptr %function, i64 0, i32 2
  %site.at = getelementptr %Function, ptr %function, i64 0, i32 3
  %choices = load ptr, ptr %choices.at
  %site = load i64, ptr %site.at
  %choice = call i64 @choose()
  %code.at = getelementptr ptr, ptr %choices, i64 %choice
  %code = load ptr, ptr %code.at
  %can_run = icmp ne ptr %code, null
  br i1 %can_run, label %reserve, label %unsupported

unsupported:
  %refusal = call i32 @torsh.fault(ptr %error, i32 9, i64 %site, i64 0, i64 0) ; UNSUPPORTED_CPU
  ret i32 %refusal

reserve:
  %bytes.at = getelementptr %Code, ptr %code, i64 0, i32 4
  %bytes = load i64, ptr %bytes.at
  store %Slot zeroinitializer, ptr %slot
  %has_memory = call i1 @torsh_grow(ptr %slot, i64 %bytes)
  br i1 %has_memory, label %compute, label %exhausted

exhausted:
  %shortage = call i32 @torsh.fault(ptr %error, i32 7, i64 %site, i64 %bytes, i64 0) ; OUT_OF_MEMORY
  ret i32 %shortage

compute:
  %memory = load ptr, ptr %slot
  %prepare.at = getelementptr %Code, ptr %code, i64 0, i32 3
  %prepare = load ptr, ptr %prepare.at
  %status = call i32 %prepare(ptr %code, ptr %memory, ptr %error)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %fail, label %publish

fail:
  call void @free(ptr %memory)
  ret i32 %status

publish:
  ; Nothing reads this, but without it a leak checker may find no pointer to the memory.
  %memory.at = getelementptr %Function, ptr %function, i64 0, i32 4
  store ptr %memory, ptr %memory.at
  store atomic ptr %code, ptr %function release, align 8
  ret i32 0
}

; The position of the first CPU whose features this one has. The table's end needs none.
define internal i64 @choose() nounwind {
entry:
  %present = call i160 @torsh.features()
  %absent = xor i160 %present, -1
  br label %each

each:
  %position = phi i64 [ 0, %entry ], [ %following, %each ]
  %needed.at = getelementptr %Cpu, ptr @torsh.cpus, i64 %position, i32 1
  %needed = load i160, ptr %needed.at, align 4
  %lacking = and i160 %needed, %absent
  %following = add i64 %position, 1
  %suits = icmp eq i160 %lacking, 0
  br i1 %suits, label %done, label %each

done:
  ret i64 %position
}
