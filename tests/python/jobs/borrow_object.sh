#!/usr/bin/env bash
# A compiler launcher for CMake. It takes an object from BUILD if that has one of the same files, and compiles any other.
# Usage: borrow_object.sh BUILD copy|check COMPILER ... -o OBJECT -c SOURCE. `check` has the compiler read it first.
set -euo pipefail
build=$1 mode=$2
shift 2
object=${*: -3:1} source=${*: -1}

members() { grep -o '[^/]*"$' "$1"; }
[ -f "$build/$object" ] || exec "$@"
[[ $source != */Unity/* || $(members "$source") == "$(members "$build/${object%.o}")" ]] || exec "$@"
[ "$mode" = copy ] || "$@" -fsyntax-only
cp "$build/$object" "$object"
