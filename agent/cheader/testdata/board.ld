/* The headers get flash alone: a variable of theirs would fail to link. */
ENTRY(start)
SECTIONS {
    /DISCARD/ : { policies.o(.data* .bss*) *(.ARM.exidx*) }
    .text 0 : { KEEP(*(.vectors)) *(.text* .rodata*) }
    .bss 0x20000400 (NOLOAD) : { *(.bss*) }
}
