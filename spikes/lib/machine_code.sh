# shellcheck shell=bash
# Reading a build with objdump, which shares no code with vestigia.

# disassemble ISA PROGRAM [FUNCTION]: prints "0xOFFSET MNEMONIC OPERANDS" for each instruction.
disassemble() {
  local variable=OBJDUMP_$1
  "${!variable:-$(triple "$1")-objdump}" --no-show-raw-insn "--disassemble${3:+=$3}" "$2" |
    sed -n -E 's/^ *([0-9a-f]+):\s+(\S+)\s*/0x\1 \2 /p' | grep . ||
    die "objdump finds no code for ${3:-anything} in $2"
}

# offsets_of branch|division ISA PROGRAM [FUNCTION]: the offset of each conditional branch, or of
# each integer division.
offsets_of() {
  local pattern condition='(eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)'
  case $1/$2 in
    branch/x86_64) pattern='j([a-ln-z][a-z]*)' ;;
    branch/aarch64) pattern="b[.]$condition|[ct]bn?z" ;;
    branch/riscv64) pattern='b(eq|ne|lt|ge|gt|le)[uz]?' ;;
    branch/arm) pattern="(b|bx|bl|blx|pop)$condition([.][nw])?|cbn?z" ;;
    division/*) pattern='[isu]?div[bwlq]?|(div|rem)u?w?' ;;
  esac
  disassemble "${@:2}" | sed -n -E "s/^(\\S+) ($pattern) .*/\\1/p"
}
