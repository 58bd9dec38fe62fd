#!/bin/sh
# Cargo runs rustc through this. For the crate of kernels, it runs one for each other share beside Cargo's own.
[ -n "${CARGO_PRIMARY_PACKAGE:-}" ] && [ "$CARGO_CRATE_NAME" != build_script_build ] || exec "$@"
for argument; do
    case $argument in extra-filename=*) suffix=$argument ;; esac
done
count=${WAVETILE_KERNEL_SHARE#*/} index=1 status=0 runs=
while [ $index -lt "$count" ]; do
    WAVETILE_KERNEL_SHARE=$index/$count "$@" -C "$suffix-$index" 2>"$0.$index.log" &
    runs="$runs $index:$!" index=$((index + 1))
done
"$@" || status=$?
for run in $runs; do
    # Cargo reads the messages by lines, so they are passed on in turn. Only the first failure's are new.
    wait "${run#*:}" || [ $status != 0 ] || { status=1; cat "$0.${run%:*}.log" >&2; }
done
exit $status
