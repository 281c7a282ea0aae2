/* Call sites in Python code, through the stable ABI of the interpreter that is running.
 *
 * That needs the interpreter's lock, which mpi4py has just let go of. But a thread's own
 * frames stand still while it is in a call, so an instruction that has been met before is
 * recognised without the lock, where the interpreter tells debuggers how to find it. */
#include <dlfcn.h>
#include <string.h>

#include "core.h"
#include "map.h"

typedef struct python_object object;

static struct {
    int (*Py_IsInitialized)(void);
    void (*Py_DecRef)(object *);
    void *(*PyGILState_GetThisThreadState)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    object *(*PyEval_GetFrame)(void);
    object *(*PyFrame_GetCode)(object *);
    int (*PyFrame_GetLineNumber)(object *);
    object *(*PyObject_GetAttrString)(object *, const char *);
    object *(*PyUnicode_EncodeFSDefault)(object *);
    char *(*PyBytes_AsString)(object *);
    void (*PyErr_Fetch)(object **, object **, object **);
    void (*PyErr_Restore)(object *, object *, object *);
} python;

/* The head of CPython 3.15's _Py_DebugOffsets, with which _PyRuntime starts. */
static const struct debug_offsets {
    char cookie[8];
    uint64_t version, before_thread[24];
    uint64_t current_frame, before_frame[14]; /* in a thread's state */
    uint64_t executable, instruction;         /* in a frame */
} *offsets;

enum { KNOWN_VERSION = 0x030f, REFERENCE_FLAGS = 3 };

static struct map sites_by_instruction;

static void find_offsets(void)
{
    const struct debug_offsets *found = dlsym(RTLD_DEFAULT, "_PyRuntime");
    if (found && memcmp(found->cookie, "xdebugpy", 8) == 0 && found->version >> 16 == KNOWN_VERSION)
        offsets = found;
}

bool is_mpi4py(const char *module)
{
    if (!strstr(module, "/mpi4py/"))
        return false;
    find_offsets();
#define BIND(name) (python.name || (python.name = dlsym(RTLD_DEFAULT, #name)))
    return BIND(Py_IsInitialized) && BIND(Py_DecRef) &&
           BIND(PyGILState_GetThisThreadState) && BIND(PyGILState_Ensure) &&
           BIND(PyGILState_Release) && BIND(PyEval_GetFrame) && BIND(PyFrame_GetCode) &&
           BIND(PyFrame_GetLineNumber) && BIND(PyObject_GetAttrString) &&
           BIND(PyUnicode_EncodeFSDefault) && BIND(PyBytes_AsString) && BIND(PyErr_Fetch) &&
           BIND(PyErr_Restore);
#undef BIND
}

/* Leaves the program's pending exception, or the lack of one, as it was. */
static uint32_t intern_attribute(object *code, const char *name)
{
    object *type, *exception, *traceback;
    python.PyErr_Fetch(&type, &exception, &traceback);
    object *text = python.PyObject_GetAttrString(code, name);
    object *bytes = text ? python.PyUnicode_EncodeFSDefault(text) : NULL;
    uint32_t offset = bytes ? intern_text(python.PyBytes_AsString(bytes)) : 0;
    python.Py_DecRef(bytes);
    python.Py_DecRef(text);
    python.PyErr_Restore(type, exception, traceback);
    return offset;
}

static uint32_t site_of_frame(object *frame, uint32_t native_site)
{
    static struct map sites;
    object *code = python.PyFrame_GetCode(frame);
    int line = python.PyFrame_GetLineNumber(frame);
    uint32_t call = state->sites[native_site].call;
    uint64_t key = mix(mix(mix(0, (word)code), line), call);
    uint32_t site = map_get(&sites, key);
    if (site) {
        python.Py_DecRef(code);
        return site;
    }
    /* The reference is kept, so that no other code ever has this address. */
    site = add_site((struct site){
        .call = call,
        .file = intern_attribute(code, "co_filename"),
        .function = intern_attribute(code, "co_name"),
        .line = line > 0 ? line : 0,
    });
    if (!map_put(&sites, key, site))
        give_up("memory ran out");
    return site;
}

/* What a thread is executing; zeros if that cannot be told without the lock. */
struct position {
    word code, instruction;
};

static inline struct position position_of(const char *thread)
{
    const char *frame = offsets ? *(char **)(thread + offsets->current_frame) : NULL;
    if (!frame)
        return (struct position){0};
    return (struct position){*(word *)(frame + offsets->executable) & ~(word)REFERENCE_FLAGS,
                             *(word *)(frame + offsets->instruction)};
}

static bool runs(object *frame, word code)
{
    object *own = python.PyFrame_GetCode(frame);
    python.Py_DecRef(own);
    return (word)own == code;
}

static RARE uint32_t ask_interpreter(uint32_t native_site, word code, uint64_t key)
{
    /* A thread that holds the interpreter may be waiting for the library. */
    end_update();
    unlock_library();
    int held_before = python.PyGILState_Ensure();
    object *frame = python.PyEval_GetFrame();
    lock_library();
    uint32_t site = frame ? site_of_frame(frame, native_site) : native_site;
    /* The innermost frame may be one of the interpreter's own, which any line can reach. */
    if (frame && runs(frame, code))
        map_put(&sites_by_instruction, key, site);
    python.PyGILState_Release(held_before);
    return site;
}

OUT_OF_LINE uint32_t find_python_site(uint32_t native_site)
{
    void *thread = python.Py_IsInitialized() ? python.PyGILState_GetThisThreadState() : NULL;
    if (!thread)
        return native_site;
    struct position at = position_of(thread);
    uint64_t key = mix(at.instruction ^ (word)native_site << 46, at.code);
    return map_get(&sites_by_instruction, key) ?: ask_interpreter(native_site, at.code, key);
}
