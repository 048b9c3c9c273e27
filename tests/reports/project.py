"""A fixture project. Each language has a faulty function, its caller, and often a distractor."""

FILES = {
    "pyproject.toml": '[project]\nname = "kiln"\n',
    "package.json": '{"name": "@acme/easel"}',
    "Cargo.toml": '[package]\nname = "quill"\n',
    "go.mod": "module example.com/acme/vault/v2\n",
    "relay.gemspec": "",
    "composer.json": '{"name": "acme/gate"}',
    "src/kiln/__init__.py": "",
    "src/kiln/io.py": "def load():\n    decode()\n\ndef decode():\n    pass\n",
    "src/kiln/cli.py": "def main():\n    start()\n\ndef start():\n    pass\n",
    "src/kiln/json/__init__.py": "",
    "src/kiln/json/decoder.py": "def raw_decode():\n    pass\n",
    "my tools/old oven.py": "def heat():\n    pass\n\ndef cool():\n    pass\n",
    "src/main/java/com/acme/Pool.java": """package com.acme;
class Pool {
  Pool() {}
  void take() {}
  void take(int count) {
  }
  void drain() {}
  class Slot {
    void drain() {}
  }
}""",
    "src/main/java/com/acme/Server.java": "package com.acme;\nclass Server {\n void serve() {}\n}",
    "src/main/java/org/other/Pool.java": "package org.other;\nclass Pool {\n void take() {}\n}",
    "kotlin/Timers.kt": "package com.acme.time\nfun stop() {}\nfun tick() {\n}\n",
    "scala/Ledger.scala": "package com.acme.books\nobject Ledger {\n"
    " def open() = 0\n def post() = 1\n}",
    "lib/view.js": "class View {\n  constructor() {}\n  paint() {\n  }\n}",
    "lib/page.js": "function mount() {\n}",
    "web app/my panel.js": "function hide() {}\nfunction show() {\n}",
    "src/canvas/brush.ts": "class Brush {\n  lift() {}\n  stroke() {\n  }\n}",
    "store/db.go": "package store\nfunc (l *Log) Flush() {}\nfunc (d *DB) Flush() {\n}\n",
    "server/guard.go": "package server\nfunc Guard() {\n}\nfunc Handle() {\n}\n",
    "runtime/debug/stack.go": "package debug\nfunc Stack() {}\n",
    "src/lexer.rs": "impl Lexer {\n fn bump(&self) {}\n fn peek(&self) {\n }\n}",
    "src/hook.rs": "fn install() {\n}\n",
    "src/option.rs": "fn unwrap() {\n}\n",
    "src/buf.c": "void shrink(void) {}\nvoid grow(int n)\n{\n}\n",
    "src/signals.c": "void on_signal(int n)\n{\n}\nvoid raise(int n) {}\n",
    "src/mesh.cpp": "namespace geo {\nvoid Edge::split() {}\nvoid Mesh::split(int n) {\n}\n}",
    "Api/Order.cs": """namespace Shop.Api;
class Order {
  Order() {}
  async Task ShipAsync() {
  }
  int Total { get { return 1; } }
}""",
    "Api/Desk.cs": "namespace Shop.Api;\nclass Desk {\n void Submit() {\n }\n}",
    "lib/job.rb": "class Job\n def ready\n end\n def ready?\n end\nend",
    "lib/queue.rb": "class Queue\n def pop\n end\nend",
    "src/Router.php": "<?php\nnamespace Gate;\nclass Router {\n function add() {}\n"
    " function match() {\n }\n}",
    "src/Kernel.php": "<?php\nnamespace Gate;\nclass Kernel {\n function handle() {\n }\n}",
    "Sources/Harbor/Boat.swift": "struct Boat {\n func moor() {}\n func sail() {\n }\n}",
}

DECODE = "src/kiln/io.py:4"
TAKE = "src/main/java/com/acme/Pool.java:5"
DRAIN = "src/main/java/com/acme/Pool.java:7"
PAINT = "lib/view.js:3"
STROKE = "src/canvas/brush.ts:3"
FLUSH = "store/db.go:3"
PEEK = "src/lexer.rs:3"
GROW = "src/buf.c:2"
SPLIT = "src/mesh.cpp:3"
SHIP = "Api/Order.cs:4"
READY = "lib/job.rb:4"
MATCH = "src/Router.php:5"
SAIL = "Sources/Harbor/Boat.swift:3"


def get_top_location(result):
    """Return `path:line` of the first method, which must be in the first file."""
    file, method = result.files[0], result.methods[0]
    assert file.path == method.path
    return f"{method.path}:{method.start_line}"
