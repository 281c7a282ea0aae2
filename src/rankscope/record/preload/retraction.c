/* Takes back the entry points for calls that the loaded MPI does not have.
 *
 * Portable binaries, mpi4py among them, refer to newer calls weakly: they use MPI_Send_c
 * if something defines it, and MPI_Send if not. They must not be misled by ours. So the
 * weak references that are already bound are reset, and the symbols are hidden from
 * modules that are loaded later. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

struct retracted {
    size_t count;
    struct {
        word address;
        const ElfW(Sym) * symbol;
    } calls[];
};

/* Returns the protection of an address, or PROT_NONE if it is not in the module. */
static int protection_of(const struct dl_phdr_info *module, word address, word page_size)
{
    int protection = PROT_NONE;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        word start = module->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && (start & -page_size) <= address &&
            address < (end & -page_size))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && start <= address && address < end)
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static void clear_word(const struct dl_phdr_info *module, word address)
{
    word page_size = sysconf(_SC_PAGESIZE);
    void *page = (void *)(address & -page_size);
    int protection = protection_of(module, address, page_size);
    if (protection != PROT_NONE && mprotect(page, page_size, protection | PROT_WRITE) == 0) {
        *(word *)address = 0;
        mprotect(page, page_size, protection);
    }
}

static word dynamic_value(const struct dl_phdr_info *module, int tag)
{
    for (int i = 0; i < module->dlpi_phnum; i++) {
        if (module->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

/* The loader relocates these in place, unless the dynamic section is read-only. */
static const void *dynamic_table(const struct dl_phdr_info *module, int tag)
{
    word address = dynamic_value(module, tag);
    return (void *)(address < module->dlpi_addr ? module->dlpi_addr + address : address);
}

static int retract_from_module(struct dl_phdr_info *module, size_t size, void *context)
{
    const struct retracted *retracted = context;
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const ElfW(Rela) *relocations = dynamic_table(module, DT_RELA);
    size_t count = dynamic_value(module, DT_RELASZ) / sizeof *relocations;
    for (size_t i = dynamic_value(module, DT_RELACOUNT); i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF)
            continue;
        word slot = module->dlpi_addr + relocations[i].r_offset;
        for (size_t call = 0; call < retracted->count; call++)
            if (*(word *)slot == retracted->calls[call].address)
                clear_word(module, slot);
    }
    /* The loader passes over a symbol whose value is 0. */
    if (symbols && protection_of(module, (word)&abi, 1) != PROT_NONE)
        for (size_t call = 0; call < retracted->count; call++)
            clear_word(module, (word)&retracted->calls[call].symbol->st_value);
    return 0;
}

void retract_missing_calls(void)
{
    size_t limit = 0;
    while (c_entry_symbols[limit])
        limit++;
    Dl_info found;
    void *initialization = find_hidden_symbol("PMPI_Init"), *library = NULL;
    if (initialization && dladdr(initialization, &found))
        library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    struct retracted *retracted = calloc(1, sizeof *retracted + limit * sizeof *retracted->calls);
    for (size_t i = 0; library && retracted && i < limit; i++) {
        const char *name = c_entry_symbols[i];
        if (dlsym(library, name) || dlsym(RTLD_NEXT, name))
            continue;
        void *ours = dlsym(RTLD_DEFAULT, name), *symbol = NULL;
        if (ours && is_ours(ours) && dladdr1(ours, &found, &symbol, RTLD_DL_SYMENT) && symbol) {
            retracted->calls[retracted->count].address = (word)ours;
            retracted->calls[retracted->count++].symbol = symbol;
        }
    }
    if (retracted && retracted->count > 0)
        dl_iterate_phdr(retract_from_module, retracted);
    free(retracted);
    dlerror();
}
