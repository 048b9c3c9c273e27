"""Traces of the project in `project.py`, each with the expected top location."""

from tests.reports.project import (
    DECODE,
    DRAIN,
    FLUSH,
    GROW,
    MATCH,
    PAINT,
    PEEK,
    READY,
    SAIL,
    SHIP,
    SPLIT,
    STROKE,
    TAKE,
)

PYTHON = {
    "site-packages": (DECODE, """Traceback (most recent call last):
  File "/env/site-packages/kiln/cli.py", line 2, in main
  File "/env/site-packages/kiln/io.py", line 2, in load
  File "/env/site-packages/kiln/io.py", line 90, in decode
  File "/usr/lib/python3.11/json/decoder.py", line 1, in raw_decode
ValueError"""),
    "chained": (DECODE, """Traceback (most recent call last):
  File "/srv/kiln/cli.py", line 5, in start
  File "/srv/kiln/io.py", line 5, in decode
KeyError: 1

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/srv/kiln/cli.py", line 2, in main
RuntimeError"""),
    "wheel": (DECODE, """  File "/tmp/kiln-1.0-py3-none-any.whl/kiln/cli.py", line 2, in main
  File "/env/site-packages/kiln-1.0-py3.9.egg/kiln/io.py", line 5, in decode"""),
    "group": (DECODE, """  + Exception Group Traceback (most recent call last):
  |   File "/srv/kiln/cli.py", line 2, in main
  | ExceptionGroup: many (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "/srv/kiln/io.py", line 5, in decode"""),
    "Rich": (DECODE, """│ /srv/kiln/cli.py:2 in main    │
│ ❱ 2 │   start()               │
│ /srv/kiln/io.py:5 in decode   │"""),
    "faulthandler": (DECODE, """Current thread 0x00007f01 (most recent call first):
  File "/srv/kiln/io.py", line 5 in decode
  File "/srv/kiln/cli.py", line 2 in main"""),
    "spaces": ("my tools/old oven.py:4", '  File "/home/a b/my tools/old oven.py", line 5, in cool'),
    "pytest short": (DECODE, """src/kiln/cli.py:2: in main
    start()
src/kiln/io.py:5: in decode
    pass
E   ValueError"""),
    "pytest long": (DECODE, """    def main():
>       start()

src/kiln/cli.py:2: 
_ _ _ _ _ _ _ _ _ _ _ _

    def decode():
>       pass
E       ValueError

src/kiln/io.py:77: ValueError"""),
    "IPython 7": (DECODE, """ValueError          Traceback (most recent call last)
~/env/site-packages/kiln/cli.py in main(argv)
      1 def main():
----> 2     start()

~/env/site-packages/kiln/io.py in decode(data)
      4 def decode():
----> 5     pass"""),
    "IPython 8": (DECODE, """Cell In[1], line 1
----> 1 run()

File ~/env/site-packages/kiln/cli.py:2, in main()
----> 2     start()

File ~/env/site-packages/kiln/io.py:5, in decode(data)
----> 5     pass"""),
}  # fmt: skip

JVM = {
    "overload": (TAKE, """java.lang.IllegalStateException
\tat java.base/java.util.ArrayList.get(ArrayList.java:427)
\tat app//com.acme.Pool.take(Pool.java:6)
\tat com.acme.Server.serve(Server.java:3)"""),
    "caused by": (TAKE, """java.lang.RuntimeException: outer
\tat com.acme.Server.serve(Server.java:3)
Caused by: java.io.IOException: middle
\tat org.other.Pool.take(Pool.java:3)
Caused by: java.lang.NullPointerException
\tat com.acme.Pool.take(Pool.java:6)
\t... 12 more"""),
    "same class name": ("src/main/java/org/other/Pool.java:3", "\tat org.other.Pool.take(Pool.java:3)"),
    "lambda": (DRAIN, "\tat com.acme.Pool.lambda$drain$0(Pool.java:7)"),
    "inner class": ("src/main/java/com/acme/Pool.java:9", "\tat com.acme.Pool$Slot.drain(Pool.java:1)"),
    "constructor": ("src/main/java/com/acme/Pool.java:3", "\tat com.acme.Pool.<init>(Pool.java:3)"),
    "proxy": (DRAIN, """\tat com.sun.proxy.$Proxy12.drain(Unknown Source)
\tat com.acme.Pool$$FastClassBySpringCGLIB$$7e.invoke(<generated>)
\tat com.acme.Pool$$EnhancerBySpringCGLIB$$9f1c.drain(<generated>)"""),
    "one line": (TAKE, "java.lang.Error at com.acme.Server.serve(Server.java:3) Caused by: "
                 "java.lang.Error at com.acme.Pool.take(Pool.java:6) ... 3 more"),
    "wrapped": (TAKE, "java.lang.Error at com.acme.Po ol.take(Po ol.java:6)"),
    "debugger": (TAKE, "FastPool(Pool).take(int) line: 6\nServer.serve() line: 3"),
    "IntelliJ": (TAKE, "take:6, Pool (com.acme)\nserve:3, Server (com.acme)"),
    "crash log": (DRAIN, "j  com.acme.Pool.drain()V+12\nj  com.acme.Server.serve()V+4"),
    "shaded": (TAKE, "\tat lib.shaded.com.acme.Pool.take(Pool.java:6)"),
    "Kotlin": ("kotlin/Timers.kt:3", "\tat com.acme.time.TimersKt$tick$1.invokeSuspend(Timers.kt:40)"),
    "Scala": ("scala/Ledger.scala:4", "\tat com.acme.books.Ledger$.$anonfun$post$1(Ledger.scala:1)"),
}  # fmt: skip

JAVASCRIPT = {
    "V8": (PAINT, """TypeError: x is undefined
    at Array.map (<anonymous>)
    at View.paint (/srv/site/lib/view.js:4:9)
    at async mount (/srv/site/lib/page.js:2:1)
    at node:internal/main:1:1"""),
    "anonymous": (PAINT, "    at /srv/site/lib/view.js:4:9"),
    "new": ("lib/view.js:2", "    at new View (/srv/site/lib/view.js:30:9)"),
    "cause": (PAINT, """Error: outer
    at mount (/srv/lib/page.js:2:1) {
  [cause]: TypeError: inner
      at View.paint (/srv/lib/view.js:4:9)
}"""),
    "Firefox": (PAINT, """paint/<@http://localhost:3000/lib/view.js?v=2:40:9
mount@http://localhost:3000/lib/page.js:2:1"""),
    "Safari": (PAINT, "forEach@[native code]\npaint@https://example.com/lib/view.js:4:9"),
    "file URL": ("web app/my panel.js:2", "    at show (file:///srv/web%20app/my%20panel.js:3:1)"),
    "spaces": ("web app/my panel.js:2", "    at show (C:\\Program Files (x86)\\web app\\my panel.js:3:1)"),
    "webpack": (STROKE, "    at Brush.stroke (webpack://easel/./src/canvas/brush.ts?a1b2:4:1)"),
    "built": (STROKE, "    at Brush.stroke (/app/dist/canvas/brush.js:2:1)"),
    "installed": (STROKE, "    at Brush.stroke (/app/node_modules/@acme/easel/dist/esm/canvas/brush.mjs:2:1)"),
    "bundle": (STROKE, "    at Brush.stroke (/app/node_modules/@acme/easel/dist/index.js:2091:1)"),
}  # fmt: skip

GO = {
    "receiver": (FLUSH, """goroutine 1 [running]:
example.com/acme/vault/v2/store.(*DB).Flush.func1({0x1, 0xc0000a}, 0x0)
\t/go/pkg/mod/example.com/acme/vault/v2@v2.0.1/store/db.go:1 +0x1d
example.com/acme/vault/v2/server.Handle(...)
\t/build/server/guard.go:5"""),
    "panic handler": (FLUSH, """goroutine 7 [running]:
runtime/debug.Stack()
\t/opt/go/src/runtime/debug/stack.go:2 +0x5e
example.com/acme/vault/v2/server.Guard.func1()
\t/build/server/guard.go:3 +0x45
panic({0x6a1, 0x7b2})
\t/opt/go/src/runtime/panic.go:770 +0x132
example.com/acme/vault/v2/store.(*DB).Flush(...)
\t/build/store/db.go:4
created by example.com/acme/vault/v2/server.Handle in goroutine 1
\t/build/server/guard.go:5 +0x25"""),
    "inlined closure": (FLUSH, "main.main.Handle.(*DB[...]).Flush.func1(...)\n\t/build/store/db.go:1"),
    "locations only": (FLUSH, """/build/server/guard.go:3
/usr/local/go/src/runtime/panic.go:770
/build/store/db.go:4
/build/server/guard.go:5"""),
}  # fmt: skip

NATIVE = {
    "panic": (PEEK, "thread 'main' panicked at src/lexer.rs:4:5:\nout of range"),
    "old panic": (PEEK, "thread 'main' panicked at 'left != right\n  left: 1', src/lexer.rs:4:5"),
    "backtrace": (PEEK, """stack backtrace:
   0: quill::hook::install::{{closure}}
             at ./src/hook.rs:2:5
   1: rust_begin_unwind
             at /rustc/90c541806f23a127002de5b4038be731ba1458ca/library/std/src/panicking.rs:5:5
   2: core::option::Option<T>::unwrap
             at /rustc/90c541806f23a127002de5b4038be731ba1458ca/library/core/src/option.rs:1:5
   3: <quill::lexer::Lexer as core::iter::Peek<T>>::peek
             at ./src/lexer.rs:40:9"""),
    "hashed": (PEEK, """   0:     0x55d1c0a1b2c3 - std::rt::lang_start::h0123456789abcdef
   1:     0x55d1c0a1b2d4 - quill::lexer::Lexer::peek::hfedcba9876543210"""),
    "crate": (PEEK, "thread 'a' panicked at /u/.cargo/registry/src/index-6f17/quill-0.3.1/src/lexer.rs:4:5:"),
    "gdb": (GROW, """#0  on_signal (n=11) at src/signals.c:3
#1  <signal handler called>
#2  0x00007f11 in raise () from /lib/x86_64-linux-gnu/libc.so.6
#3  0x00005555 in grow (n=4,
    flags=<optimized out>) at ../src/buf.c:3"""),
    "lldb": (SPLIT, "  * frame #0: 0x0000000100003f80 tool`geo::Mesh::split(n=1) at mesh.cpp:4:5"),
    "sanitizer": (SPLIT, """==12==ERROR: AddressSanitizer: heap-use-after-free
    #0 0x4f5a2b in std::vector<int, std::allocator<int> >::size() const /usr/include/c++/9/vector.h:9:4
    #1 0x4f5c10 in geo::Mesh::split(int) /build/src/mesh.cpp:1:7

freed by thread T0 here:
    #0 0x4f0000 in grow /build/src/buf.c:3:1"""),
    "no file": (SPLIT, "#0  0x00007f22 in void geo::Mesh::split<float>(int) () from /usr/lib/libgeo.so"),
    "no symbols": (GROW, "#0  grow ()\n#1  0x00005555 in main ()"),
    "Visual Studio": (SPLIT, "app.exe!geo::Mesh::split(int n) Line 4\tC++"),
    "no file in C": (GROW, "    #0 0x4f5a2b in grow (/usr/bin/tool+0x4f5a2b)"),
    "mangled": (SPLIT, "/usr/lib/libgeo.so(_ZN3geo4Mesh5splitEi+0x3f) [0x7f717cd11b4f]"),
    "Valgrind": (GROW, "==7==    at 0x483B7F3: malloc (vg_replace_malloc.c:3)\n==7==    by 0x10916B: grow (buf.c:3)"),
    "assertion": (GROW, "tool: src/buf.c:30: grow: Assertion `n > 0' failed."),
    "Swift failure": (SAIL, "Harbor/Boat.swift:4: Fatal error: Index out of range"),
    "Swift crash": (SAIL, """0   libswiftCore.dylib  0x00000001a2b3c4d5 _assertionFailure(_:_:) + 300
1   Harbor              0x0000000100003f10 closure #1 in Boat.sail() + 120 (Boat.swift:40)"""),
    "Swift mangled": (SAIL, "1   Harbor   0x0000000100003f10 $s6Harbor4BoatV4sailyyF + 120"),
}  # fmt: skip

DOTNET = {
    "inner exception": (SHIP, """System.Exception: outer ---> System.IO.IOException: inner
   at Shop.Api.Order.ShipAsync(Int32 id) in /build/Api/Order.cs:line 5
   --- End of inner exception stack trace ---
   at Shop.Api.Desk.Submit() in /build/Api/Desk.cs:line 4"""),
    "state machine": (SHIP, """   at Shop.Api.Order.<ShipAsync>d__4.MoveNext()
--- End of stack trace from previous location ---
   at System.Runtime.CompilerServices.TaskAwaiter.ThrowForNonSuccess(Task task)
   at Shop.Api.Desk.Submit()"""),
    "lambda": (SHIP, "   at Shop.Api.Order.<>c__DisplayClass3_0`1.<<ShipAsync>b__0>d.MoveNext()"),
    "property": ("Api/Order.cs:6", "   at Shop.Api.Order.get_Total()"),
    "constructor": ("Api/Order.cs:3", "   at Shop.Api.Order..ctor(String name)"),
    "Mono": (SHIP, "  at Shop.Api.Order+<ShipAsync>d__4.MoveNext () [0x00012] in <9f1c>:0"),
    "German": (SHIP, "   bei Shop.Api.Order.ShipAsync() in C:\\My Code\\Api\\Order.cs:Zeile 5."),
}  # fmt: skip

RUBY = {
    "block": (READY, """/gems/relay-1.0/lib/job.rb:2:in `block (2 levels) in ready?': oops (KeyError)
\tfrom /gems/relay-1.0/lib/queue.rb:3:in `pop'"""),
    "3.4": (READY, "/srv/lib/job.rb:2:in 'Job#ready?'"),
    "cause": (READY, """/srv/lib/queue.rb:3:in `rescue in pop': outer (RuntimeError)
\tfrom /srv/bin/run.rb:1:in `<main>'
/srv/lib/job.rb:5:in `ready?': inner (KeyError)
\tfrom /srv/lib/queue.rb:3:in `pop'"""),
    "countdown": (READY, """Traceback (most recent call last):
\t1: from /srv/lib/queue.rb:3:in `pop'
/srv/lib/job.rb:5:in `ready?': oops (KeyError)"""),
}  # fmt: skip

PHP = {
    "plain": (MATCH, r"""PHP Fatal error:  Uncaught TypeError: oops in /var/www/src/Router.php:4
Stack trace:
#0 /var/www/src/Kernel.php(5): Gate\Router->match('/a')
#1 /var/www/index.php(3): Gate\Kernel->handle()
#2 {main}"""),
    "no heading": (MATCH, r"#0 /app/vendor/acme/gate/src/Kernel.php(5): Gate\Router->match()"),
    "previous": (MATCH, r"""[object] (RuntimeException(code: 0): outer at /www/src/Kernel.php:5)
#0 /www/index.php(3): Gate\Kernel->handle()
[previous exception] [object] (TypeError(code: 0): inner at /www/src/Router.php:6)
#0 /www/src/Kernel.php(5): Gate\Router->match()"""),
    "JSON string": (MATCH, r'{"trace":"Error in \/www\/src\/Router.php:4\nStack trace:\n'
                    r'#0 \/www\/src\/Kernel.php(5): Gate\\Router->match()\n#1 {main}"}'),
    "JSON in another order": (MATCH, r'[{"class":"Gate\\Router","function":"match","line":5,"file":"/src/Kernel.php"}]'),
    "JSON objects": (MATCH, r'{"file":"\/www\/src\/Router.php","line":4,"trace":[{"file":'
                     r'"\/www\/src\/Kernel.php","line":5,"function":"match","class":"Gate\\Router"}]}'),
}  # fmt: skip

TRACES = {
    f"{runtime} {shape}": sample
    for runtime, samples in {
        "Python": PYTHON,
        "JVM": JVM,
        "JavaScript": JAVASCRIPT,
        "Go": GO,
        "native": NATIVE,
        ".NET": DOTNET,
        "Ruby": RUBY,
        "PHP": PHP,
    }.items()
    for shape, sample in samples.items()
}
