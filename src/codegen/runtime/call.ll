; A call from C: checks the caller's memory, takes an arena, runs the code, and reports a failure.
; `export/tables.rs` and `export/invocation.rs` describe the records.

%Slot = type { ptr, i64, ptr }
; As `abi::Context`: failure, threads, stride, constants, counters, and the rest of a cache line.
%Context = type { [3 x i64], i64, i64, ptr, ptr, i64 }
%Function = type { ptr, ptr, ptr, i64, ptr }
%Code = type { ptr, i64, ptr, ptr, i64 }
%Site = type { i64, ptr, ptr }
%Buffer = type { %Slot, ptr, i64, ptr, ptr, i32, i32 }

; Its contexts, or null; whether a call has it; and the next arena of the same function.
%Arena = type { ptr, i32, ptr }

@torsh.formats = external constant ptr
@torsh.sites = external constant %Site

@message = private constant [16 x i8] c"%s: error: %s%s\00"
@is_null = private constant [21 x i8] c"%s is a null pointer\00"
@is_askew = private constant [32 x i8] c"%s is not aligned to %lld bytes\00"
@overlaps = private constant [15 x i8] c"%s overlaps %s\00"

declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare i32 @torsh.load_function(ptr, ptr)
declare i32 @torsh.threads()

; Calls an exported function. Its buffers are those from %first up to %end.
define i32 @torsh.call(ptr %function, ptr %words, ptr %first, ptr %end, ptr %error) nounwind {
  %site.at = getelementptr %Function, ptr %function, i64 0, i32 3
  %site = load i64, ptr %site.at
  %refusal = call i32 @check(ptr %first, ptr %end, i64 %site, ptr %error)
  %is_refused = icmp ne i32 %refusal, 0
  br i1 %is_refused, label %refuse, label %look

refuse:
  ret i32 %refusal

look:
  %code = load atomic ptr, ptr %function acquire, align 8
  %is_loaded = icmp ne ptr %code, null
  br i1 %is_loaded, label %take, label %load

load:
  %loading = call i32 @torsh.load_function(ptr %function, ptr %error)
  %has_loaded = icmp eq i32 %loading, 0
  br i1 %has_loaded, label %look, label %unloaded

unloaded:
  ret i32 %loading

take:
  %arenas = getelementptr %Function, ptr %function, i64 0, i32 1
  %arena = call ptr @take_arena(ptr %arenas)
  %has_arena = icmp ne ptr %arena, null
  br i1 %has_arena, label %run, label %exhausted

exhausted:
  %shortage = call i32 @torsh.fault(ptr %error, i32 7, i64 %site, i64 64, i64 0) ; OUT_OF_MEMORY
  ret i32 %shortage

run:
  %unit = load ptr, ptr %code
  %status = call i32 @run(ptr %code, ptr %unit, ptr %arena, ptr %words, i64 %site, ptr %error)
  %taken.at = getelementptr %Arena, ptr %arena, i64 0, i32 1
  store atomic i32 0, ptr %taken.at release, align 4
  call void @deliver(ptr %first, ptr %end, i32 %status)
  ret i32 %status
}

; Calls an `init` function, in an arena that is freed straight after.
define i32 @torsh.compute(ptr %code, ptr %unit, i64 %site,
                          ptr %words, ptr %first, ptr %end, ptr %error) nounwind {
  %arena = alloca %Arena
  store ptr null, ptr %arena
  %status = call i32 @run(ptr %code, ptr %unit, ptr %arena, ptr %words, i64 %site, ptr %error)
  call void @deliver(ptr %first, ptr %end, i32 %status)
  call void @empty_arena(ptr %arena)
  ret i32 %status
}

; Gives %status, and writes its usual message unless %error is null.
define i32 @torsh.fault(ptr %error, i32 %status, i64 %site, i64 %a, i64 %b) cold nounwind {
  %position = sub i32 %status, 1
  %format.at = getelementptr ptr, ptr @torsh.formats, i32 %position
  %format = load ptr, ptr %format.at
  call void @describe(ptr %error, i64 %site, ptr %format, i64 %a, i64 %b)
  ret i32 %status
}

; Gives INVALID_ARGUMENT, with a message that starts with a %name.
define i32 @torsh.refuse(ptr %error, i64 %site, ptr %format, ptr %name, i64 %b) cold nounwind {
  %a = ptrtoint ptr %name to i64
  call void @describe(ptr %error, i64 %site, ptr %format, i64 %a, i64 %b)
  ret i32 8
}

; Both targets pass a string and an integer to `snprintf` alike, so %a and %b may be either.
define internal void @describe(ptr %error, i64 %site, ptr %format, i64 %a, i64 %b) nounwind {
entry:
  %text = alloca [512 x i8]
  %is_wanted = icmp ne ptr %error, null
  br i1 %is_wanted, label %find, label %done

find:
  %row = phi ptr [ @torsh.sites, %entry ], [ %following, %find ]
  %following = getelementptr %Site, ptr %row, i64 1
  %known = load i64, ptr %row
  %is_earlier = icmp ugt i64 %known, %site
  br i1 %is_earlier, label %find, label %write

write:
  %place.at = getelementptr %Site, ptr %row, i64 0, i32 1
  %line.at = getelementptr %Site, ptr %row, i64 0, i32 2
  %place = load ptr, ptr %place.at
  %line = load ptr, ptr %line.at
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %text, i64 512, ptr %format, i64 %a, i64 %b)
  ; 1024 is MESSAGE_BYTES.
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %error, i64 1024, ptr @message, ptr %place, ptr %text, ptr %line)
  br label %done

done:
  ret void
}

; Checks that each buffer that is not empty has an aligned address, and is alone if it is written.
; Those that are written come last, so each need only be compared with those before it.
define internal i32 @check(ptr %first, ptr %end, i64 %site, ptr %error) alwaysinline nounwind {
entry:
  br label %each

each:
  %buffer = phi ptr [ %first, %entry ], [ %following, %next ]
  %following = getelementptr %Buffer, ptr %buffer, i64 1
  %is_end = icmp eq ptr %buffer, %end
  br i1 %is_end, label %done, label %measure

measure:
  %data.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 1
  %bytes.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 2
  %name.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 3
  %data = load i64, ptr %data.at
  %bytes = load i64, ptr %bytes.at
  %is_empty = icmp eq i64 %bytes, 0
  br i1 %is_empty, label %next, label %locate

locate:
  %alignment.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 5
  %alignment.narrow = load i32, ptr %alignment.at
  %alignment = zext i32 %alignment.narrow to i64
  %low_bits = sub i64 %alignment, 1
  %excess = and i64 %data, %low_bits
  %is_askew = icmp ne i64 %excess, 0
  %is_null = icmp eq i64 %data, 0
  %is_unusable = or i1 %is_askew, %is_null
  br i1 %is_unusable, label %unusable, label %classify

unusable:
  %complaint = select i1 %is_null, ptr @is_null, ptr @is_askew
  br label %refuse

classify:
  %role.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 6
  %role = load i32, ptr %role.at
  %is_read = icmp eq i32 %role, 0
  br i1 %is_read, label %next, label %each_other

each_other:
  %other = phi ptr [ %first, %classify ], [ %other.following, %compare ]
  %other.following = getelementptr %Buffer, ptr %other, i64 1
  %is_itself = icmp eq ptr %other, %buffer
  br i1 %is_itself, label %next, label %compare

compare:
  %other.data.at = getelementptr %Buffer, ptr %other, i64 0, i32 1
  %other.bytes.at = getelementptr %Buffer, ptr %other, i64 0, i32 2
  %other.data = load i64, ptr %other.data.at
  %other.bytes = load i64, ptr %other.bytes.at
  %stop = add i64 %data, %bytes
  %other.stop = add i64 %other.data, %other.bytes
  %shared.start = call i64 @llvm.umax.i64(i64 %data, i64 %other.data)
  %shared.stop = call i64 @llvm.umin.i64(i64 %stop, i64 %other.stop)
  %share = icmp ult i64 %shared.start, %shared.stop
  br i1 %share, label %overlap, label %each_other

overlap:
  %other.name.at = getelementptr %Buffer, ptr %other, i64 0, i32 3
  %other.name = load i64, ptr %other.name.at
  br label %refuse

next:
  br label %each

refuse:
  %format = phi ptr [ %complaint, %unusable ], [ @overlaps, %overlap ]
  %detail = phi i64 [ %alignment, %unusable ], [ %other.name, %overlap ]
  %name = load ptr, ptr %name.at
  %status = call i32 @torsh.refuse(ptr %error, i64 %site, ptr %format, ptr %name, i64 %detail)
  ret i32 %status

done:
  ret i32 0
}

; The first free arena of a list, or a new one, or null if there is no memory for that. It never
; waits, so neither a slow thread nor one that a fork left behind can hold up a call.
define internal ptr @take_arena(ptr %list) alwaysinline nounwind {
entry:
  br label %each

each:
  %link = phi ptr [ %list, %entry ], [ %next.at, %look ], [ %next.at, %take ], [ %link, %beaten ]
  %arena = load atomic ptr, ptr %link acquire, align 8
  %is_end = icmp eq ptr %arena, null
  br i1 %is_end, label %allocate, label %look

look:
  %taken.at = getelementptr %Arena, ptr %arena, i64 0, i32 1
  %next.at = getelementptr %Arena, ptr %arena, i64 0, i32 2
  %taken = load atomic i32, ptr %taken.at monotonic, align 4
  %looks_free = icmp eq i32 %taken, 0
  br i1 %looks_free, label %take, label %each

take:
  %was_taken = atomicrmw xchg ptr %taken.at, i32 1 acquire
  %is_mine = icmp eq i32 %was_taken, 0
  br i1 %is_mine, label %done, label %each

allocate:
  %new = call ptr @aligned_alloc(i64 64, i64 64)
  %has_memory = icmp ne ptr %new, null
  br i1 %has_memory, label %append, label %done

append:
  store %Arena { ptr null, i32 1, ptr null }, ptr %new
  %exchange = cmpxchg ptr %link, ptr null, ptr %new release monotonic
  %is_appended = extractvalue { ptr, i1 } %exchange, 1
  br i1 %is_appended, label %done, label %beaten

beaten:
  call void @free(ptr %new)
  br label %each

done:
  %result = phi ptr [ %arena, %take ], [ null, %allocate ], [ %new, %append ]
  ret ptr %result
}

; Runs a unit in an arena, which is furnished anew if it is not for the present number of threads.
define internal i32 @run(ptr %code, ptr %unit, ptr %arena, ptr %words,
                         i64 %site, ptr %error) alwaysinline nounwind {
  %threads.narrow = call i32 @torsh.threads()
  %threads = zext i32 %threads.narrow to i64
  %old = load ptr, ptr %arena
  %is_furnished = icmp ne ptr %old, null
  br i1 %is_furnished, label %compare, label %furnish

compare:
  %old.threads.at = getelementptr %Context, ptr %old, i64 0, i32 1
  %old.threads = load i64, ptr %old.threads.at
  %suits = icmp eq i64 %old.threads, %threads
  br i1 %suits, label %call, label %furnish

furnish:
  call void @empty_arena(ptr %arena)
  %lacking = call i64 @furnish_arena(ptr %arena, ptr %code, i64 %threads)
  %has_memory = icmp eq i64 %lacking, 0
  br i1 %has_memory, label %call, label %exhausted

exhausted:
  %shortage = call i32 @torsh.fault(ptr %error, i32 7, i64 %site, i64 %lacking, i64 0) ; OUT_OF_MEMORY
  ret i32 %shortage

call:
  %context = load ptr, ptr %arena
  %status = call i32 %unit(ptr %context, ptr %words)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %report, label %done

report:
  %failure = load [3 x i64], ptr %context
  %blamed = extractvalue [3 x i64] %failure, 0
  %a = extractvalue [3 x i64] %failure, 1
  %b = extractvalue [3 x i64] %failure, 2
  %is_placed = icmp ne i64 %blamed, 0
  %place = select i1 %is_placed, i64 %blamed, i64 %site
  call i32 @torsh.fault(ptr %error, i32 %status, i64 %place, i64 %a, i64 %b)
  br label %done

done:
  ret i32 %status
}

; Gives an empty arena a context and empty slots for each thread. It gives 0, or the bytes it lacks.
define internal i64 @furnish_arena(ptr %arena, ptr %code, i64 %threads) nounwind {
  %stride.at = getelementptr %Code, ptr %code, i64 0, i32 1
  %constants.at = getelementptr %Code, ptr %code, i64 0, i32 2
  %stride = load i64, ptr %stride.at
  %constants = load ptr, ptr %constants.at
  %bytes = mul i64 %threads, %stride
  %contexts = call ptr @aligned_alloc(i64 64, i64 %bytes)
  store ptr %contexts, ptr %arena
  %has_memory = icmp ne ptr %contexts, null
  br i1 %has_memory, label %clear, label %exhausted

exhausted:
  ret i64 %bytes

clear:
  call void @llvm.memset.p0.i64(ptr %contexts, i8 0, i64 %bytes, i1 false)
  %end = getelementptr i8, ptr %contexts, i64 %bytes
  br label %each

each:
  %context = phi ptr [ %contexts, %clear ], [ %following, %each ]
  %own.threads = getelementptr %Context, ptr %context, i64 0, i32 1
  %own.stride = getelementptr %Context, ptr %context, i64 0, i32 2
  %own.constants = getelementptr %Context, ptr %context, i64 0, i32 3
  store i64 %threads, ptr %own.threads
  store i64 %stride, ptr %own.stride
  store ptr %constants, ptr %own.constants
  %following = getelementptr i8, ptr %context, i64 %stride
  %more = icmp ne ptr %following, %end
  br i1 %more, label %each, label %done

done:
  ret i64 0
}

; Frees an arena's contexts, if it has any, and the memory in their slots.
define internal void @empty_arena(ptr %arena) nounwind {
  %contexts = load ptr, ptr %arena
  %is_furnished = icmp ne ptr %contexts, null
  br i1 %is_furnished, label %measure, label %done

measure:
  %threads.at = getelementptr %Context, ptr %contexts, i64 0, i32 1
  %stride.at = getelementptr %Context, ptr %contexts, i64 0, i32 2
  %threads = load i64, ptr %threads.at
  %stride = load i64, ptr %stride.at
  %bytes = mul i64 %threads, %stride
  %end = getelementptr i8, ptr %contexts, i64 %bytes
  br label %each_context

each_context:
  %context = phi ptr [ %contexts, %measure ], [ %following, %next_context ]
  %following = getelementptr i8, ptr %context, i64 %stride
  %first.owned.at = getelementptr { %Context, %Slot }, ptr %context, i64 0, i32 1, i32 2
  br label %each_slot

; What pads a context to its stride is zeros, and so looks like empty slots.
each_slot:
  %owned.at = phi ptr [ %first.owned.at, %each_context ], [ %next.owned.at, %each_slot ]
  %owned = load ptr, ptr %owned.at
  call void @free(ptr %owned)
  %next.owned.at = getelementptr %Slot, ptr %owned.at, i64 1
  %more_slots = icmp ult ptr %next.owned.at, %following
  br i1 %more_slots, label %each_slot, label %next_context

next_context:
  %more = icmp ne ptr %following, %end
  br i1 %more, label %each_context, label %release

release:
  call void @free(ptr %contexts)
  br label %done

done:
  ret void
}

; Puts the results in the caller's memory, and frees what the call allocated for them but for that
; which becomes the caller's. The roles are those of `Role`.
define internal void @deliver(ptr %first, ptr %end, i32 %status) alwaysinline nounwind {
entry:
  %failed = icmp ne i32 %status, 0
  br label %each

each:
  %buffer = phi ptr [ %first, %entry ], [ %following, %next ]
  %following = getelementptr %Buffer, ptr %buffer, i64 1
  %is_end = icmp eq ptr %buffer, %end
  br i1 %is_end, label %done, label %classify

classify:
  %owned.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 0, i32 2
  %data.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 1
  %bytes.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 2
  %word.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 4
  %role.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 6
  %owned = load ptr, ptr %owned.at
  %data = load ptr, ptr %data.at
  %bytes = load i64, ptr %bytes.at
  %role = load i32, ptr %role.at
  br i1 %failed, label %release, label %succeed

succeed:
  switch i32 %role, label %next [ i32 2, label %filled  i32 3, label %copied  i32 4, label %copied ]

filled:
  %has_moved = icmp ne ptr %owned, null
  br i1 %has_moved, label %move, label %next

move:
  call void @llvm.memcpy.p0.p0.i64(ptr %data, ptr %owned, i64 %bytes, i1 false)
  br label %release

copied:
  %word = load ptr, ptr %word.at
  call void @llvm.memcpy.p0.p0.i64(ptr %data, ptr %word, i64 %bytes, i1 false)
  br label %next

release:
  call void @free(ptr %owned)
  br label %next

next:
  br label %each

done:
  ret void
}
