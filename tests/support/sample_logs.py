"""Short crash logs, written after each program's layout. Each is (text, title of its bug)."""

TOMBSTONE = """\
*** *** *** *** *** *** *** *** *** *** *** *** *** *** *** ***
Build fingerprint: 'example/shop/shop:14/A1/1:user/release-keys'
ABI: 'arm64'
pid: 4112, tid: 4119, name: worker  >>> com.example.shop <<<
signal 6 (SIGABRT), code -1 (SI_QUEUE), fault addr --------
Abort message: 'terminating due to uncaught exception of type std::out_of_range: no such sku'
    x0  0000000000000000  x1  0000000000001017  x2  0000000000000006  x3  0000007fc0a1b2c0

backtrace:
      #00 pc 000000000005b6b4  /apex/com.android.runtime/lib64/bionic/libc.so (abort+164) (BuildId: 0102030405060708)
      #01 pc 000000000009e1d0  /data/app/shop/base.apk!libc++_shared.so (offset 0x4000) (BuildId: 1112131415161718)
      #02 pc 000000000009d8c4  /data/app/shop/base.apk!libc++_shared.so (offset 0x4000) (std::terminate()+56) (BuildId: 1112131415161718)
      #03 pc 00000000000a0b00  /data/app/shop/base.apk!libc++_shared.so (offset 0x4000) (__cxa_throw+128) (BuildId: 1112131415161718)
      #04 pc 0000000000001a2c  /data/app/shop/base.apk!libshop.so (offset 0x9000) (shop::price(int)+24) (BuildId: 2122232425262728)
      #05 pc 0000000002001f00  /memfd:jit-cache (deleted) (com.example.Shop.price+96)
      #06 pc 0000007dd1a31200  <unknown>
--- --- --- --- --- --- --- --- --- --- --- --- --- --- --- ---
pid: 4112, tid: 4112, name: example.shop  >>> com.example.shop <<<
backtrace:
      #00 pc 00000000000b63f8  /apex/com.android.runtime/lib64/bionic/libc.so (__epoll_pwait+8) (BuildId: 0102030405060708)
"""  # noqa: E501

COREDUMPCTL = """\
           PID: 4112 (shop)
        Signal: 8 (FPE)
    Executable: /opt/shop/bin/shop
       Message: Process 4112 (shop) of user 1000 dumped core.

                Module libc.so.6 from deb glibc-2.36-9.amd64
                Module shop with build-id 2122232425262728
                Stack trace of thread 4119:
                #0  0x000055d0c0de1a2c _ZN4shop5priceEi (shop + 0x1a2c)
                #1  0x00007f20c02a7915 n/a (libc.so.6 + 0x88915)

                Stack trace of thread 4112:
                #0  0x00007f20c02f2532 pause (libc.so.6 + 0xd3532)
                ELF object binary architecture: AMD x86-64
"""

GDB = """\
Thread 2 "worker" received signal SIGSEGV, Segmentation fault.
[Switching to Thread 0x7ffff7a1e6c0 (LWP 4119)]
shop::read_stock (sku=7) at shop.cc:13
13\t    return *shelf;
(gdb) thread apply all bt full

Thread 2 (Thread 0x7ffff7a1e6c0 (LWP 4119) "worker"):
#0  shop::read_stock (sku=7) at shop.cc:13
        note = 0x555555556064 "f () at other.cc:1"
#1  shop::price (name="a) at b.cc:2",
    sku=7)
--Type <RET> for more, q to quit, c to continue without paging--c
    at shop.cc:20
#2  0x00005555555552c7 in std::function<void ()>::operator()() const
    (this=0x7fffffffe4b0) at /usr/include/c++/12/bits/std_function.h:591
#3  0x00007ffff7ca8e1a in ?? ()
   from /lib/x86_64-linux-gnu/libstdc++.so.6

Thread 1 (Thread 0x7ffff7eb2440 (LWP 4112) "shop"):
#0  0x00007ffff7af2532 in __libc_pause () at ../sysdeps/unix/sysv/linux/pause.c:29
#1  0x0000555555555670 in main () at shop.cc:39
"""

HS_ERR = """\
#  Internal Error (heap.cpp:12), pid=4112, tid=4119
#  guarantee(size > 0) failed: empty region
#
Current thread (0x00007f1c9c0180d0):  JavaThread "worker" [_thread_in_vm, id=4119]
Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)
V  [libjvm.so+0x82aef2]  Heap::grow(unsigned long)+0x302
Java frames: (J=compiled Java code, j=interpreted, Vv=VM code)
J 812 c2 Shop.price(I)I (9 bytes) @ 0x00007f1c91000040 [0x00007f1c91000000+0x40]
j  Shop.main([Ljava/lang/String;)V+14
Dynamic libraries:
7f1ca2578000-7f1ca2579000 r-xp 00001000 fe:00 21 /opt/none/libjvm.so
END.
"""

FAULTHANDLER = """\
Fatal Python error: Bus error

Thread 0x00007ff7375666c0 (most recent call first):
  File "/srv/shop.py", line 9 in serve

Current thread 0x00007ff7383d7b80 [worker] (most recent call first):
  File "/srv/shop.py", line 3 in price
"""

RUST = """\
thread 'main' (4112) panicked at src/main.rs:3:5:
no such sku
stack backtrace:
   0: core::panicking::panic_fmt
             at /rustc/5980/library/core/src/panicking.rs:80:14
   1:     0x562a32277928 - shop[e28293b1aa0f68bd]::price::h7649399dfc8e7708
             at ./src/main.rs:3:5
"""

GO = """\
SIGSEGV: segmentation violation
PC=0x48a1b0 m=0 sigcode=1 addr=0x8
signal arrived during cgo execution

goroutine 7 gp=0xc000002380 m=0 mp=0x5a0 [syscall]:
runtime.cgocall(0x48a1b0, 0xc00005cf30)
\t/usr/lib/go/src/runtime/cgocall.go:167 +0x4b fp=0xc00005cf08 sp=0xc00005ced0 pc=0x4621ab
main.price(...)
\t/src/shop.go:5
main.serve({0x1, 0x2})
\t/src/shop.go:9 +0x1d
created by main.main in goroutine 1
\t/src/shop.go:20 +0x38

goroutine 1 [chan receive, 2 minutes]:
main.main()
\t/src/shop.go:21 +0x45
"""

UBSAN = """\
shop.c:2:31: runtime error: division by zero
    #0 0x563c8b745135 in price /src/shop.c:2:31
make: *** [Makefile:2: check] Error 1
"""

LSAN = """\
==4112==ERROR: LeakSanitizer: detected memory leaks
Direct leak of 8 byte(s) in 1 object(s) allocated from:
    #0 0x563c8b745135 in price /src/shop.c:2:31
SUMMARY: AddressSanitizer: 8 byte(s) leaked in 1 allocation(s).
"""

LIBFUZZER = """\
==4112== ERROR: libFuzzer: deadly signal
    #0 0x55fad5b97cf1 in __sanitizer_print_stack_trace (/out/shop+0xe9cf1)
    #1 0x55fad5aeff13 in fuzzer::Fuzzer::CrashCallback() (/out/shop+0x41f13)
    #2 0x7f5741c5b04f in libpthread.so.0
    #3 0x7f5741c5afb1 in gsignal /build/eglibc-2.19/signal/raise.c:56
    #4 0x55fad5bc8a0b in DebugBreak() /src/debugger.cc:3:1
    #5 0x55fad5bc8b0b in logs::LogMessage::~LogMessage() /src/logs.cc:9:1
    #6 0x55fad5bc8c0b in shop::Cart$LT$T$GT$::price::h5c88d1f0a2b3c4d5 /src/shop.rs:11:22
SUMMARY: libFuzzer: deadly signal
"""

SANITIZERS_CHECK = """\
==4112==ERROR: AddressSanitizer failed to allocate 0x6003a000 (1610850304) bytes of LargeMmap
==4112==AddressSanitizer CHECK failed: sanitizer_common.cc:120 "((0)) != (0)" (0x0, 0x0)
    #0 0x8131f9a in __sanitizer::MmapOrDie(unsigned long, char const*, bool) (/out/shop+0x8131f9a)
    #1 0x8131fba in malloc /build/asan_malloc_linux.cc:88:3
    #2 0x8165135 in price /src/shop.c:2:31
"""

PLAY_CONSOLE = """\
*** *** *** *** *** *** *** *** *** *** *** *** *** *** *** ***
pid: 0, tid: 0 >>> com.example.shop <<<

backtrace:
  #00  pc 0x0000000000051994  /apex/com.android.runtime/lib64/bionic/libc.so (abort+164)
  #01  pc 0x0000000000445224  /apex/com.android.art/lib64/libart.so (art::Decode(void*)+16)
  #02  pc 0x0000000000012344  /data/app/com.example.shop/lib/arm64/libshop.so (shop::price()+20)
"""

GDB_IN_HANDLER = """\
#0  0x00007f5c0ba5d42b in kill () at ../sysdeps/unix/syscall-template.S:120
#1  0x0000556b2873339d in on_crash (sig=sig@entry=7, info=0x7ffd0f21dc30) at main.c:26
#2  <signal handler called>
#3  0x0000556b2873439d in price (sku=7) at shop.c:13
#4  0x0000556b2873539d in main () at main.c:40
"""

GDB_AT_TRAP = """\
Program received signal SIGTRAP, Trace/breakpoint trap.
#0  0x0000aaaa2873439c in price (sku=7) at shop.c:13
#1  0x0000aaaa2873539c in main () at main.c:40
"""

CEPH_ASSERTION = """\
/src/shop.cc: In function 'int price(int)' thread 7f0000004112 time 2027-01-02T10:00:00
/src/shop.cc: 13: FAILED ceph_assert(sku > 100)
 ceph version 16.2.10 (45fa1a08) pacific (stable)
 1: (ceph::__ceph_assert_fail(char const*, char const*, int, char const*)+0x158) [0x562384b7673c]
 2: (price(int)+0x13b) [0x56238570861b]
"""

CLICKHOUSE_IN_HANDLER = """\
[ 4119 ] {} <Fatal> BaseDaemon: (version 24.12) (from thread 4112) Received signal 11
[ 4119 ] {} <Fatal> BaseDaemon: Address: 0xa0. Access: read. Address not mapped to object.
[ 4119 ] {} <Fatal> BaseDaemon: Stack trace: 0x000000000daa6cd5 0x00007ecdb9bc5520 0x10e30de3
[ 4119 ] {} <Fatal> BaseDaemon: 0. signalHandler(int, siginfo_t*, void*) @ 0x000000000daa6cd5
[ 4119 ] {} <Fatal> BaseDaemon: 1. ? @ 0x00007ecdb9bc5520
[ 4119 ] {} <Fatal> BaseDaemon: 2. DB::price(int) @ 0x0000000010e30de3
"""

SAMPLES = {
    "tombstone": (TOMBSTONE, "out_of_range in shop::price"),
    "coredumpctl": (COREDUMPCTL, "division-by-zero in shop::price"),
    "gdb": (GDB, "bad-access in shop::read_stock"),
    "hs_err": (HS_ERR, "abort in Heap::grow"),
    "faulthandler": (FAULTHANDLER, "bus-error in price"),
    "rust": (RUST, "panic in shop::price"),
    "go": (GO, "null-dereference in main.price"),
    "ubsan": (UBSAN, "abort in price"),
    "lsan": (LSAN, "abort in price"),
    "libfuzzer": (
        LIBFUZZER,
        "abort in DebugBreak < logs::LogMessage::~LogMessage < shop::Cart::price",
    ),
    "sanitizers-check": (SANITIZERS_CHECK, "abort in price"),
    "play-console": (PLAY_CONSOLE, "abort in art::Decode < shop::price"),
    "gdb-in-handler": (GDB_IN_HANDLER, "bus-error in price"),
    "gdb-at-trap": (GDB_AT_TRAP, "trap in price"),
    "ceph": (
        CEPH_ASSERTION,
        "assertion `FAILED ceph_assert(sku > 100)` in ceph::__ceph_assert_fail < price",
    ),
    "clickhouse": (CLICKHOUSE_IN_HANDLER, "null-dereference in DB::price"),
}
