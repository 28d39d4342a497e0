#!/bin/sh
# Codex runs this before each call. It hands the call to kinet through the folder $0, and prints kinet's answer.
IFS= read -r call
printf %s "$call" >"$0/$$.call"
command -p mkfifo "$0/$$" || exit 0
exec 3<>"$0/$$"
echo $$ >"$0/bell"
IFS= read -r answer <&3
printf %s "$answer"
