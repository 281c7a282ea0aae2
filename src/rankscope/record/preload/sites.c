/* Turns a return address into a module and an address that outlive the process. */
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "core.h"
#include "journal.h"
#include "map.h"

enum { BUILD_ID_LIMIT = 64, WITHIN_MPI4PY = 1u << 31 };

struct module_search {
    word address; /* in the process, and once found, as linked */
    const char *path;
    char build_id[2 * BUILD_ID_LIMIT + 1];
};

static void read_build_id(const char *notes, size_t size, char *hex)
{
    for (const char *end = notes + size; notes + sizeof(ElfW(Nhdr)) <= end;) {
        const ElfW(Nhdr) *note = (const void *)notes;
        const char *owner = (const char *)(note + 1);
        const char *contents = owner + (note->n_namesz + 3ul) / 4 * 4;
        notes = contents + (note->n_descsz + 3ul) / 4 * 4;
        if (notes <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            memcmp(owner, "GNU", 4) == 0 && note->n_descsz <= BUILD_ID_LIMIT)
            for (size_t i = 0; i < note->n_descsz; i++)
                sprintf(hex + 2 * i, "%02x", (uint8_t)contents[i]);
    }
}

/* Stands in for the build id of a module that has none. */
static void describe_file(const char *path, char *build_id)
{
    struct stat status;
    if (stat(path, &status) == 0)
        sprintf(build_id, "%jd bytes at %jd%09ld", (intmax_t)status.st_size,
                (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

static int search_module(struct dl_phdr_info *module, size_t size, void *context)
{
    struct module_search *search = context;
    const ElfW(Phdr) *first = module->dlpi_phdr, *end = first + module->dlpi_phnum;
    word linked = search->address - module->dlpi_addr;
    const ElfW(Phdr) *segment = first;
    while (segment < end &&
           !(segment->p_type == PT_LOAD && linked - segment->p_vaddr < segment->p_memsz))
        segment++;
    if (segment == end)
        return false;

    search->address = linked;
    search->path = module->dlpi_name; /* empty for the program itself */
    for (segment = first; segment < end; segment++)
        if (segment->p_type == PT_NOTE)
            read_build_id((const char *)(module->dlpi_addr + segment->p_vaddr), segment->p_memsz,
                          search->build_id);
    return true;
}

uint32_t add_site(struct site site)
{
    begin_update();
    uint32_t index = allocate(SITES);
    if (!index) {
        give_up("it has too many call sites");
        return 0;
    }
    state->sites[index] = site;
    define_site(&site);
    return index;
}

static RARE uint32_t add_native_site(const char *call, word address)
{
    struct module_search search = {.address = address};
    char resolved[PATH_MAX];
    if (dl_iterate_phdr(search_module, &search)) {
        const char *file = *search.path ? search.path : "/proc/self/exe";
        if (!*search.build_id)
            describe_file(file, search.build_id);
        if (realpath(file, resolved))
            search.path = resolved;
        else if (!*search.path) /* it has been deleted */
            search.path = program_invocation_name;
    }
    uint32_t index = add_site((struct site){
        .address = search.address,
        .call = intern_text(call),
        .module = intern_text(search.path),
        .build_id = intern_text(search.build_id),
    });
    return search.path && is_mpi4py(search.path) ? index | WITHIN_MPI4PY : index;
}

static uint32_t find_native_site(const struct signature *signature, void *return_address)
{
    static struct map sites;
    /* One instruction makes different calls through a pointer, or by tail calls. */
    uint64_t key = (word)return_address ^ (word)signature << 44;
    uint32_t site = map_get(&sites, key);
    if (!site) {
        site = add_native_site(signature->name, (word)return_address - 1);
        if (!map_put(&sites, key, site))
            give_up("memory ran out");
    }
    return site;
}

uint32_t find_site(struct entry *entry, void *return_address)
{
    if (entry->last_return_address != return_address) {
        entry->last_return_address = return_address;
        entry->last_site = find_native_site(entry->signature, return_address);
    }
    uint32_t site = entry->last_site;
    return site & WITHIN_MPI4PY ? find_python_site(site & ~WITHIN_MPI4PY) : site;
}
