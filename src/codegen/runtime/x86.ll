; Asks an x86 CPU what it can do.

; Five words, in the order of `export/cpus.rs`. The last says which registers the system saves.
define i160 @torsh.features() nounwind {
entry:
  %leaves = call { i32, i32, i32, i32 } @cpuid(i32 0)
  %basic = call { i32, i32, i32, i32 } @cpuid(i32 1)
  %asked = call { i32, i32, i32, i32 } @cpuid(i32 7)
  %extended = call { i32, i32, i32, i32 } @cpuid(i32 u0x80000001)
  ; A CPU answers for a leaf that it lacks with the contents of another.
  %last_leaf = extractvalue { i32, i32, i32, i32 } %leaves, 0
  %has_structured = icmp uge i32 %last_leaf, 7
  %structured = select i1 %has_structured,
      { i32, i32, i32, i32 } %asked, { i32, i32, i32, i32 } zeroinitializer
  %basic.ecx = extractvalue { i32, i32, i32, i32 } %basic, 2
  %structured.ebx = extractvalue { i32, i32, i32, i32 } %structured, 1
  %structured.ecx = extractvalue { i32, i32, i32, i32 } %structured, 2
  %extended.ecx = extractvalue { i32, i32, i32, i32 } %extended, 2
  %osxsave = and i32 %basic.ecx, u0x8000000
  %can_ask = icmp ne i32 %osxsave, 0
  br i1 %can_ask, label %ask, label %done

ask:
  %xcr0 = call { i32, i32 } asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %xcr0.low = extractvalue { i32, i32 } %xcr0, 0
  br label %done

done:
  %saved = phi i32 [ 0, %entry ], [ %xcr0.low, %ask ]
  %one = insertelement <5 x i32> poison, i32 %basic.ecx, i32 0
  %two = insertelement <5 x i32> %one, i32 %structured.ebx, i32 1
  %three = insertelement <5 x i32> %two, i32 %structured.ecx, i32 2
  %four = insertelement <5 x i32> %three, i32 %extended.ecx, i32 3
  %five = insertelement <5 x i32> %four, i32 %saved, i32 4
  %bits = bitcast <5 x i32> %five to i160
  ret i160 %bits
}

define internal { i32, i32, i32, i32 } @cpuid(i32 %leaf) alwaysinline nounwind {
  %answer = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 0)
  ret { i32, i32, i32, i32 } %answer
}
