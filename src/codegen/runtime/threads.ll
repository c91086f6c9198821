; How many threads the calls of a C library use.

; It is 0 until it is set, or first needed.
@threads = internal global i32 0

@groups_file = private constant [18 x i8] c"/proc/self/cgroup\00"
@read_mode = private constant [3 x i8] c"re\00"
@two_numbers = private constant [10 x i8] c"%lld %lld\00"
; The lines of `@groups_file` that can limit CPU time, and the files of such a group.
@v2_line = private constant [8 x i8] c"0:%1[:]\00"
@v1_line = private constant [14 x i8] c"%*d:cpu%1[:,]\00"
@group_in_line = private constant [16 x i8] c"%*[^/]%4000[^\0A]\00"
@v2_limit = private constant [25 x i8] c"/sys/fs/cgroup%s/cpu.max\00"
@v1_quota = private constant [38 x i8] c"/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us\00"
@v1_period = private constant [39 x i8] c"/sys/fs/cgroup/cpu%s/cpu.cfs_period_us\00"

declare i32 @fclose(ptr)
declare ptr @fgets(ptr, i32, ptr)
declare ptr @fopen(ptr, ptr)
declare i32 @fscanf(ptr, ptr, ...)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare i32 @sscanf(ptr, ptr, ...)
declare ptr @strrchr(ptr, i32)

define i32 @torsh.threads() alwaysinline nounwind {
  %known = load atomic i32, ptr @threads monotonic, align 4
  %is_known = icmp ne i32 %known, 0
  br i1 %is_known, label %done, label %count

done:
  ret i32 %known

count:
  %allowed = call i32 @allowed_cores()
  %paid = call i64 @paid_cores()
  %paid.narrow = trunc i64 %paid to i32
  %cores = call i32 @llvm.umin.i32(i32 %allowed, i32 %paid.narrow)
  cmpxchg ptr @threads, i32 0, i32 %cores monotonic monotonic
  ret i32 %cores
}

define void @torsh.set_threads(i32 %count) nounwind {
  %natural = call i32 @llvm.smax.i32(i32 %count, i32 0)
  %seated = call i32 @llvm.umin.i32(i32 %natural, i32 256) ; MOST_THREADS
  store atomic i32 %seated, ptr @threads monotonic, align 4
  ret void
}

; The cores in this thread's affinity. The call fails only if the machine has more than are asked
; about, and then leaves all of them set.
define internal i32 @allowed_cores() nounwind {
  %set.at = alloca <16 x i64>
  store <16 x i64> splat (i64 -1), ptr %set.at
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %set.at)
  %set = load <16 x i64>, ptr %set.at
  %counts = call <16 x i64> @llvm.ctpop.v16i64(<16 x i64> %set)
  %count = call i64 @llvm.vector.reduce.add.v16i64(<16 x i64> %counts)
  %count.narrow = trunc i64 %count to i32
  ret i32 %count.narrow
}

; The whole cores' worth of time that this process's control groups allow, from 1 to MOST_THREADS.
define internal i64 @paid_cores() nounwind {
entry:
  %line = alloca [4096 x i8]
  %group = alloca [4096 x i8]
  %file = call ptr @fopen(ptr @groups_file, ptr @read_mode)
  %is_open = icmp ne ptr %file, null
  br i1 %is_open, label %read, label %unlimited

unlimited:
  ret i64 256

read:
  %cores = phi i64 [ 256, %entry ], [ %cores, %parse ], [ %fewer, %limit ]
  %got = call ptr @fgets(ptr %line, i32 4096, ptr %file)
  %has_line = icmp ne ptr %got, null
  br i1 %has_line, label %parse, label %done

parse:
  %v2 = call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @v2_line, ptr %group)
  %v1 = call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @v1_line, ptr %group)
  %named = call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @group_in_line, ptr %group)
  %either = call i32 @llvm.smax.i32(i32 %v2, i32 %v1)
  %both = call i32 @llvm.smin.i32(i32 %either, i32 %named)
  %matters = icmp eq i32 %both, 1
  br i1 %matters, label %limit, label %read

limit:
  %fewer = call i64 @limit_by_ancestors(ptr %group, i64 %cores)
  br label %read

done:
  call i32 @fclose(ptr %file)
  ret i64 %cores
}

; Lowers %most to the limit of a group and of each group above it, and cuts its name short meanwhile.
define internal i64 @limit_by_ancestors(ptr %group, i64 %most) nounwind {
entry:
  %quota.at = alloca i64
  %period.at = alloca i64
  %unused = alloca i64
  br label %each

each:
  %cores = phi i64 [ %most, %entry ], [ %fewer, %parent ]
  ; With no limit, the quota is missing, or is `max` or -1.
  store i64 -1, ptr %quota.at
  store i64 1, ptr %period.at
  call void @read_numbers(ptr @v2_limit, ptr %group, ptr %quota.at, ptr %period.at)
  call void @read_numbers(ptr @v1_quota, ptr %group, ptr %quota.at, ptr %unused)
  call void @read_numbers(ptr @v1_period, ptr %group, ptr %period.at, ptr %unused)
  %quota = load i64, ptr %quota.at
  %period = load i64, ptr %period.at
  %divisor = call i64 @llvm.umax.i64(i64 %period, i64 1)
  %whole = udiv i64 %quota, %divisor
  %own = call i64 @llvm.umax.i64(i64 %whole, i64 1)
  %fewer = call i64 @llvm.umin.i64(i64 %cores, i64 %own)
  %slash = call ptr @strrchr(ptr %group, i32 47)
  %has_parent = icmp ne ptr %slash, null
  br i1 %has_parent, label %parent, label %done

parent:
  store i8 0, ptr %slash
  br label %each

done:
  ret i64 %fewer
}

; Reads the numbers, up to two, that one of a group's files starts with, if there is such a file.
define internal void @read_numbers(ptr %pattern, ptr %group, ptr %first, ptr %second) nounwind {
  %path = alloca [4096 x i8]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %path, i64 4096, ptr %pattern, ptr %group)
  %file = call ptr @fopen(ptr %path, ptr @read_mode)
  %is_open = icmp ne ptr %file, null
  br i1 %is_open, label %read, label %done

read:
  call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @two_numbers, ptr %first, ptr %second)
  call i32 @fclose(ptr %file)
  br label %done

done:
  ret void
}
