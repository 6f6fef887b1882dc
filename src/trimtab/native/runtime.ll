; The entry of a program, and how it shares a fork with a helper thread.
;
; The mailbox has lines of 128 bytes, so that no two share a place in the cache:
;   0  an offered task or null, and its table
;   1  how many stretches the caller has done, and how many forks it has come to
;   2  how many the helper has
;   3  nonzero to send the helper home
;   4  nonzero while a program runs

declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
declare i32 @sched_yield()

; As in XLA, subnormal numbers count as 0. Adam's moments decay to them, and they are slow.
define internal void @flushing(ptr %function, ptr %table) noinline {
  %old = alloca i32
  %new = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %old)
  %flags = load i32, ptr %old
  %flush = or i32 %flags, u0x8040
  store i32 %flush, ptr %new
  call void @llvm.x86.sse.ldmxcsr(ptr %new)
  call void %function(ptr %table)
  call void @llvm.x86.sse.ldmxcsr(ptr %old)
  ret void
}

; Gives the number of forks that it came to.
define i64 @run(ptr %table) {
  %slot = getelementptr ptr, ptr %table, i64 1
  %mail = load ptr, ptr %slot
  %counter = getelementptr [128 x i8], ptr %mail, i64 1, i64 8
  store i64 0, ptr %counter
  call void @announce(ptr %mail, i64 4, i64 1)
  call void @flushing(ptr @f0, ptr %table)
  call void @announce(ptr %mail, i64 4, i64 0)
  %forks = load i64, ptr %counter
  ret i64 %forks
}

; Runs it for each of several tables of one length, which lie end to end.
define void @run_each(ptr %tables, i64 %length, i64 %count) {
start:
  br label %one
one:
  %done = phi i64 [0, %start], [%more, %one]
  %first = mul i64 %done, %length
  %table = getelementptr ptr, ptr %tables, i64 %first
  call i64 @run(ptr %table)
  %more = add i64 %done, 1
  %again = icmp slt i64 %more, %count
  br i1 %again, label %one, label %end
end:
  ret void
}

; Every so often the core is offered to others, who may be the ones waited for.
define internal void @rest(i64 %tries) alwaysinline {
  call void @llvm.x86.sse2.pause()
  %phase = and i64 %tries, 127
  %due = icmp eq i64 %phase, 127
  br i1 %due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

define internal void @announce(ptr %mail, i64 %line, i64 %count) alwaysinline {
  %place = getelementptr [128 x i8], ptr %mail, i64 %line
  store atomic i64 %count, ptr %place release, align 8
  ret void
}

define internal void @await(ptr %mail, i64 %line, i64 %count) noinline {
start:
  %place = getelementptr [128 x i8], ptr %mail, i64 %line
  br label %look
look:
  %tries = phi i64 [0, %start], [%more, %wait]
  %seen = load atomic i64, ptr %place acquire, align 8
  %enough = icmp sge i64 %seen, %count
  br i1 %enough, label %done, label %wait
wait:
  call void @rest(i64 %tries)
  %more = add i64 %tries, 1
  br label %look
done:
  ret void
}

define internal void @offer(ptr %mail, ptr %task, ptr %table) noinline {
  call void @announce(ptr %mail, i64 1, i64 0)
  call void @announce(ptr %mail, i64 2, i64 0)
  %counter = getelementptr [128 x i8], ptr %mail, i64 1, i64 8
  %forks = load i64, ptr %counter
  %more = add i64 %forks, 1
  store i64 %more, ptr %counter
  %place = getelementptr ptr, ptr %mail, i64 1
  store ptr %table, ptr %place
  store atomic ptr %task, ptr %mail release, align 8
  ret void
}

; Whoever takes the offer first does the work, so the caller never waits for an absent helper.
define internal i1 @take(ptr %mail) noinline {
  %task = atomicrmw xchg ptr %mail, ptr null acq_rel
  %mine = icmp ne ptr %task, null
  ret i1 %mine
}

; The helper's loop. It ends when there was nothing to do for so many tries, between programs.
define void @serve(ptr %mail, i64 %patience) {
start:
  %place = getelementptr ptr, ptr %mail, i64 1
  %home = getelementptr [128 x i8], ptr %mail, i64 3
  %state = getelementptr [128 x i8], ptr %mail, i64 4
  br label %look
look:
  %tries = phi i64 [0, %start], [0, %work], [%tries, %grab], [%more, %wait]
  %offered = load atomic ptr, ptr %mail monotonic, align 8
  %none = icmp eq ptr %offered, null
  br i1 %none, label %wait, label %grab
grab:
  %task = atomicrmw xchg ptr %mail, ptr null acq_rel
  %gone = icmp eq ptr %task, null
  br i1 %gone, label %look, label %work
work:
  %table = load ptr, ptr %place
  call void @flushing(ptr %task, ptr %table)
  br label %look
wait:
  call void @rest(i64 %tries)
  %more = add i64 %tries, 1
  %sent = load atomic i64, ptr %home monotonic, align 8
  %stays = icmp eq i64 %sent, 0
  %waits = icmp slt i64 %more, %patience
  %running = load atomic i64, ptr %state monotonic, align 8
  %needed = icmp ne i64 %running, 0
  %patient = or i1 %waits, %needed
  %again = and i1 %stays, %patient
  br i1 %again, label %look, label %done
done:
  ret void
}
