/* Recognises the loaded MPI, and finds its functions. */
#include "abi.h"

#include <dlfcn.h>
#include <link.h>

struct abi abi;
struct queries mpi;

/* Shared by MPICH's derivatives, under the MPICH ABI Compatibility Initiative. */
static const struct abi mpich_abi = {
    .handle_size = 4,
    .status_size = 20,
    .source_offset = 8,
    .tag_offset = 12,
    .any_source = -2,
    .proc_null = -1,
    .cartesian = 2,
    .graph = 1,
    .status_ignore = 1,
    .in_place = (word)-1,
    .comm_world = 0x44000000,
    .comm_self = 0x44000001,
    .comm_null = 0x04000000,
    .request_null = 0x2c000000,
    .datatype_null = 0x0c000000,
};

/* Its predefined handles are addresses, which are looked up. */
static const struct abi open_mpi_abi = {
    .handle_size = 8,
    .status_size = 24,
    .source_offset = 0,
    .tag_offset = 4,
    .any_source = -1,
    .proc_null = -2,
    .cartesian = 1,
    .graph = 2,
    .status_ignore = 0,
    .in_place = 1,
};

struct nth_module {
    int skip;
    const char *path;
};

static int take_nth_module(struct dl_phdr_info *module, size_t size, void *context)
{
    struct nth_module *wanted = context;
    wanted->path = module->dlpi_name;
    return wanted->skip-- == 0;
}

bool is_ours(const void *address)
{
    /* The linker defines these. dladdr would search a symbol table for each address. */
    __attribute__((visibility("hidden"))) extern const char __ehdr_start[], _end[];
    return (word)__ehdr_start <= (word)address && (word)address < (word)_end;
}

/* Modules are opened one by one, since the loader's list is locked while it is walked. */
static void *find_private_symbol(const char *name)
{
    for (int index = 1;; index++) {
        struct nth_module module = {.skip = index};
        if (!dl_iterate_phdr(take_nth_module, &module))
            return NULL;
        void *handle = dlopen(module.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!handle)
            continue;
        void *address = dlsym(handle, name);
        if (address && !is_ours(address))
            return address; /* and the handle keeps it loaded */
        dlclose(handle);
    }
}

void *find_hidden_symbol(const char *name)
{
    void *address = dlsym(RTLD_NEXT, name);
    if (!address)
        address = find_private_symbol(name);
    dlerror(); /* our misses are not the program's */
    return address;
}

/* A program may hold its own copy of a library's variable, and that copy counts. */
static word find_variable(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    return (word)(address ? address : find_hidden_symbol(name));
}

static bool recognise_abi(void)
{
    if (find_hidden_symbol("MPIR_Dup_fn")) {
        abi = mpich_abi;
        return true;
    }
    abi = open_mpi_abi;
    return (abi.comm_world = find_variable("ompi_mpi_comm_world")) &&
           (abi.comm_self = find_variable("ompi_mpi_comm_self")) &&
           (abi.comm_null = find_variable("ompi_mpi_comm_null")) &&
           (abi.request_null = find_variable("ompi_request_null")) &&
           (abi.datatype_null = find_variable("ompi_mpi_datatype_null"));
}

bool bind_mpi(void)
{
#define BIND(name) (mpi.name = find_hidden_symbol("PMPI_" #name))
    return recognise_abi() && BIND(Query_thread) && BIND(Comm_rank) && BIND(Comm_size) &&
           BIND(Comm_group) && BIND(Comm_remote_group) && BIND(Comm_test_inter) &&
           BIND(Comm_get_parent) && BIND(Comm_get_name) && BIND(Group_size) &&
           BIND(Group_translate_ranks) && BIND(Group_free) && BIND(Type_size_x) &&
           BIND(Test_cancelled) && BIND(Request_get_status) && BIND(Topo_test) &&
           BIND(Cartdim_get) && BIND(Cart_shift) && BIND(Graph_neighbors_count) &&
           BIND(Graph_neighbors) && BIND(Dist_graph_neighbors_count) && BIND(Dist_graph_neighbors);
#undef BIND
}
