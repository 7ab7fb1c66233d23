#!/usr/bin/env bash
# Translates a large text file in parts, one for each task of an array. The last task to end joins them:
#   sbatch --array=1-16 translate.sbatch INPUT OUTPUT [OPTIONS OF nmtkit translate]
# If a task is stopped, submit the same command again. Only what is missing is translated.
#SBATCH --job-name=nmtkit-translate
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
set -euo pipefail

input=$1
output=$2
shift 2
count=$SLURM_ARRAY_TASK_COUNT
number=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
if [ -e "$output" ]; then
    echo "$output exists already, and is left alone." >&2
    exit 2
fi

# The folder is named after all that the parts depend on, so that two different jobs never mix theirs.
parts=$output.parts-$({ echo "$count" "$@"; cat -- "$input"; } | cksum | cut -d ' ' -f 1)
mkdir -p -- "$parts"
if [ ! -e "$parts/$number.out.txt" ]; then
    split --number="l/$number/$count" -- "$input" > "$parts/$number.txt"
    nmtkit translate "$parts/$number.txt" --out "$parts/$number.out.txt" "$@"
fi

# A part's translation gets its name only when it is whole.
translations=()
for part in $(seq "$count"); do
    translations+=("$parts/$part.out.txt")
    [ -e "${translations[-1]}" ] || exit 0
done
if mkdir -- "$parts/joining" 2> /dev/null; then  # only one task can make this folder
    cat -- "${translations[@]}" > "$parts/joining/whole"
    mv -- "$parts/joining/whole" "$output"
    rm -r -- "$parts"
fi
