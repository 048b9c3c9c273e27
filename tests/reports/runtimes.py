"""A program in each of the further languages, and the output of its runtime.

Traces are shortened. Those marked "format" were not produced by a run.
"""

FILES = {
    "lua/tally/ledger.lua": (
        "local M = {}\n"
        "local function total(rows)\n"
        "  return #rows\n"
        "end\n"
        "function M.flush(rows)\n"
        "  return 1 + total(rows)\n"
        "end\n"
        "M.flush(nil)\n"
    ),
    "lib/ledger.ex": (
        "defmodule Tally.Ledger do\n"
        "  def flush(rows), do: 1 + total!(rows)\n"
        "  def total!(rows) do\n"
        "    [first] = rows\n"
        "    first\n"
        "  end\n"
        "end\n"
    ),
    "src/ledger.erl": (
        "-module(ledger).\n"
        "-export([flush/1]).\n"
        "flush(Rows) -> 1 + total(Rows).\n"
        "total(Rows) ->\n"
        "    [First] = Rows,\n"
        "    First.\n"
    ),
    "lib/src/ledger.dart": (
        "class Ledger {\n"
        "  int flush(List<int> rows) => 1 + total(rows);\n"
        "  int total(List<int> rows) {\n"
        "    return [1].map((row) => rows.first).first;\n"
        "  }\n"
        "}\n"
    ),
    "src/ledger.jl": (
        "flush_rows(rows) = 1 + total!(rows)\n"
        "function total!(rows; start=1)\n"
        "    return rows[start]\n"
        "end\n"
        "flush_rows(Int[])\n"
    ),
    "R/ledger.R": (
        "flush_rows <- function(rows) 1 + total.rows(rows)\n"
        "total.rows <- function(rows) {\n"
        "  rows[[1]]\n"
        "}\n"
    ),
    "bin/ledger": ('#!/usr/bin/env bash\nset -u\ntotal() {\n  echo "$ROWS"\n}\ntotal\n'),
    "scripts/ledger.sh": 'set -u\ntotal() {\n  echo "$ROWS"\n}\ntotal\n',
    "Ledger.ps1": (
        "function Save-Rows($rows) { Get-Total $rows }\n"
        "function Get-Total($rows) {\n"
        "  throw 'no rows'\n"
        "}\n"
        "Save-Rows @()\n"
    ),
    "lib/Tally/Ledger.pm": (
        "package Tally::Ledger;\n"
        "sub flush { 1 + total(@_) }\n"
        "sub total {\n"
        "  die 'no rows';\n"
        "}\n"
        "1;\n"
    ),
    "src/Ledger.hs": (
        "import GHC.Stack\n"
        "main = print (flush [])\n"
        "flush :: HasCallStack => [Int] -> Int\n"
        "flush rows = 1 + total rows\n"
        "total :: HasCallStack => [Int] -> Int\n"
        'total [] = error "no rows"\n'
    ),
    "lib/ledger.ml": (
        "let total rows =\n"
        "  1 + List.hd rows\n"
        "let flush rows = 1 + total rows\n"
        "let () = print_int (flush [])\n"
    ),
    "src/Ledger.fsx": (
        "let total rows =\n    1 + List.head rows\nlet flush rows = 1 + total rows\nflush []\n"
    ),
    "src/tally/ledger.clj": (
        "(ns tally.ledger)\n"
        "(defn total-rows? [rows]\n"
        "  (/ 1 (count rows)))\n"
        "(defn flush-rows [rows] (inc (total-rows? rows)))\n"
    ),
    "src/ledger.zig": (
        "pub fn main() void {\n"
        "    _ = total(&.{});\n"
        "}\n"
        "fn total(rows: []const u8) u8 {\n"
        "    return rows[0];\n"
        "}\n"
    ),
    "src/Ledger.groovy": (
        "class Ledger {\n"
        "  def flush(rows) { 1 + total(rows) }\n"
        "  def total(rows) {\n"
        "    [1].collect { rows.first() }\n"
        "  }\n"
        "}\n"
    ),
    "tally/ledger.pyx": (
        "def flush(rows):\n    return 1 + total(rows)\ncdef int total(rows):\n    return rows[0]\n"
    ),
    "App/Ledger.m": (
        "@implementation Ledger\n"
        "- (int)flush:(id)rows { return 1; }\n"
        "- (int)total:(id)rows with:(int)n {\n"
        "}\n"
        "@end\n"
    ),
    "ledger.ipynb": (
        '{"cells": [{"cell_type": "code", "source": [\n'
        '"def flush(rows): pass\\n",\n'
        '"def total(rows):\\n",\n'
        '"    return rows[0]"]}]}'
    ),
    "pubspec.yaml": "name: tally\n",
}

TRACES = {
    "Lua": ("lua/tally/ledger.lua:2", """lua: lua/tally/ledger.lua:3: attempt to get length of a nil value (local 'rows')
stack traceback:
\tlua/tally/ledger.lua:3: in upvalue 'total'
\tlua/tally/ledger.lua:6: in field 'flush'
\tlua/tally/ledger.lua:8: in main chunk
\t[C]: in ?"""),
    "Elixir": ("lib/ledger.ex:3", """** (MatchError) no match of right hand side value:
    lib/ledger.ex:4: Tally.Ledger.total!/1
    lib/ledger.ex:2: Tally.Ledger.flush/1
    nofile:1: (file)
    (stdlib 8.0) erl_eval.erl:1048: :erl_eval.do_apply/7"""),
    "Erlang shell": ("src/ledger.erl:4", """** exception error: no match of right hand side value []
     in function  ledger:total/1 (src/ledger.erl:5)
     in call from ledger:flush/1 (src/ledger.erl:3)"""),
    "Erlang term": ("src/ledger.erl:4", """Runtime terminating during boot ({{badmatch,[]},[{ledger,total,1,[{file,"src/ledger.erl"},{line,5}]},{ledger,flush,1,[{file,"src/ledger.erl"},{line,3}]}"""),
    "Dart": ("lib/src/ledger.dart:3", """Bad state: No element
#0      List.first (dart:core-patch/growable_array.dart:352:5)
#1      Ledger.total.<anonymous closure> (package:tally/src/ledger.dart:4:34)
#2      MappedListIterable.elementAt (dart:_internal/iterable.dart:442:31)
#5      Ledger.flush (package:tally/src/ledger.dart:2:36)"""),
    "Dart terse format": ("lib/src/ledger.dart:3", """package:tally/src/ledger.dart 4:41  Ledger.total
package:tally/src/ledger.dart 2:36  Ledger.flush"""),
    "Julia": ("src/ledger.jl:2", """Stacktrace:
 [1] throw_boundserror(A::Vector{Int64}, I::Tuple{Int64})
   @ Base ./essentials.jl:15
 [3] #total!#1
   @ /srv/tally/src/ledger.jl:3 [inlined]
 [5] flush_rows(rows::Vector{Int64})
   @ Main /srv/tally/src/ledger.jl:1"""),
    "Rscript": ("R/ledger.R:2", """Error in rows[[1]] : subscript out of bounds
Calls: flush_rows -> total.rows
Execution halted"""),
    "R traceback": ("R/ledger.R:2", "2: total.rows(rows) at ledger.R#1\n1: flush_rows(list())"),
    "rlang": ("R/ledger.R:2", """Backtrace:
 1. └─global flush_rows(list())
 2.   └─global total.rows(rows)
 3.     └─rlang::abort("no rows")"""),
    "bash": ("bin/ledger:3", "/srv/tally/bin/ledger: line 4: ROWS: unbound variable"),
    "dash": ("scripts/ledger.sh:2", "scripts/ledger.sh: 3: ROWS: parameter not set"),
    "PowerShell": ("Ledger.ps1:2", """at Get-Total, /srv/tally/Ledger.ps1: line 3
at Save-Rows, /srv/tally/Ledger.ps1: line 1
at <ScriptBlock>, /srv/tally/Ledger.ps1: line 5"""),
    "PowerShell error": ("Ledger.ps1:2", "Exception: /srv/tally/Ledger.ps1:3\nLine |\n   3 |    throw 'no rows'"),
    "Perl": ("lib/Tally/Ledger.pm:3", """no rows at lib/Tally/Ledger.pm line 4.
\tTally::Ledger::total(1) called at lib/Tally/Ledger.pm line 2"""),
    "Haskell": ("src/Ledger.hs:5", """CallStack (from HasCallStack):
  error, called at src/Ledger.hs:6:12 in main:Main
  total, called at src/Ledger.hs:4:18 in main:Main"""),
    "OCaml": ("lib/ledger.ml:1", """Fatal error: exception Failure("hd")
Raised at Stdlib.failwith in file "stdlib.ml", line 29, characters 17-33
Called from Ledger.total in file "lib/ledger.ml", line 2, characters 6-18
Called from Ledger.flush in file "lib/ledger.ml", line 3, characters 21-31"""),
    "F#": ("src/Ledger.fsx:1", """System.ArgumentException: The input list was empty. (Parameter 'list')
   at FSI_0001.total(FSharpList`1 rows) in /srv/tally/src/Ledger.fsx:line 2
   at FSI_0001.flush(FSharpList`1 rows) in /srv/tally/src/Ledger.fsx:line 3"""),
    "Clojure": ("src/tally/ledger.clj:2", "Execution error (ArithmeticException) at tally.ledger/total-rows? (ledger.clj:3)."),
    "Clojure JVM": ("src/tally/ledger.clj:2", """java.lang.ArithmeticException: Divide by zero
\tat clojure.lang.Numbers.divide(Numbers.java:190)
\tat tally.ledger$total_rows_QMARK_.invokeStatic(ledger.clj:3)
\tat tally.ledger$flush_rows.invokeStatic(ledger.clj:4)"""),
    "Clojure data": ("src/tally/ledger.clj:2", """   [tally.ledger$total_rows_QMARK_ invokeStatic "ledger.clj" 3]
   [tally.ledger$flush_rows invokeStatic "ledger.clj" 4]"""),
    "Zig": ("src/ledger.zig:4", """thread 14259 panic: index out of bounds: index 0, len 0
/srv/tally/src/ledger.zig:5:16: 0x113fae3 in total (ledger.zig)
/srv/tally/src/ledger.zig:2:14: 0x113e87a in main (ledger.zig)"""),
    "Groovy": ("src/Ledger.groovy:3", """java.util.NoSuchElementException: Cannot access first() element from an empty List
\tat Ledger$_total_closure1.doCall(Ledger.groovy:4)
\tat Ledger.flush(Ledger.groovy:2)"""),
    "Cython": ("tally/ledger.pyx:3", """Traceback (most recent call last):
  File "tally/ledger.pyx", line 2, in ledger.flush
    return 1 + total(rows)
  File "tally/ledger.pyx", line 4, in ledger.total"""),
    "IPython": ("ledger.ipynb:3", "Cell In[1], line 2, in total(rows)\n----> 2     return rows[0]"),
    "Objective-C format": ("App/Ledger.m:3", """3   App   0x0000000104a1c2f4 -[Ledger total:with:] + 40 (Ledger.m:4)
4   App   0x0000000104a1c3a0 -[Ledger flush:] + 12 (Ledger.m:2)"""),
}  # fmt: skip
