/* Written by `tunewright export --format c`. C99, with nothing to link. Every function is thread-safe.
 * Names that start with tw_ or TW_ are private. Compile without -ffast-math, which can change a choice. */
/* Runs: $runs */
#ifndef TUNEWRIGHT_PROFILES_H
#define TUNEWRIGHT_PROFILES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TUNEWRIGHT_ENTRY_COUNT $entry_count
#define TUNEWRIGHT_MAX_PROFILES $profiles
#define TUNEWRIGHT_MAX_LAUNCHES $launches
#define TUNEWRIGHT_MAX_ARGUMENTS $arguments
#define TUNEWRIGHT_MAX_WORKSPACES $workspaces
#define TUNEWRIGHT_MAX_SYMBOLS $symbols
#define TUNEWRIGHT_MAX_OPTION_BYTES $option_bytes

typedef enum {
    TUNEWRIGHT_BUFFER,         /* the caller's array of this name */
    TUNEWRIGHT_WORKSPACE,      /* the plan's workspace of this name */
    TUNEWRIGHT_SCALAR,         /* `value` */
    TUNEWRIGHT_CALLERS_SCALAR, /* the caller's number of this name, such as alpha */
    TUNEWRIGHT_LOCAL           /* OpenCL's local memory for `elements` elements */
} tunewright_argument_kind;

/* What a buffer held when the kernel was checked. Give it that before every run. */
typedef enum {
    TUNEWRIGHT_NO_FILL, /* the caller's data, or anything if the kernel only writes it */
    TUNEWRIGHT_FILL,    /* `value` in every element */
    TUNEWRIGHT_ARANGE   /* 0, 1, 2 and so on */
} tunewright_fill;

typedef struct {
    const char *name;
    tunewright_argument_kind kind;
    const char *dtype;
    size_t element_bytes;
    union {
        int8_t int8;
        int16_t int16;
        int32_t int32;
        int64_t int64;
        uint8_t uint8;
        uint16_t uint16;
        uint32_t uint32;
        uint64_t uint64;
        float float32;
        double float64;
    } value;
    tunewright_fill fill;
    size_t elements; /* of a buffer of your own kernel; 0 if C cannot work that out */
} tunewright_argument;

typedef struct {
    const char *source_file; /* beside this header */
    const char *kernel_name;
    int dimensions;
    size_t global_size[3]; /* in work-items, a multiple of local_size */
    size_t local_size[3];
    size_t scratch_bytes; /* unless 0: one more argument of local memory, or CUDA's dynamic shared memory */
    int argument_count;
    tunewright_argument arguments[TUNEWRIGHT_MAX_ARGUMENTS];
    int symbol_count; /* CUDA's __constant__ variables: copy each to the module before the launch */
    tunewright_argument symbols[TUNEWRIGHT_MAX_SYMBOLS];
    char options[TUNEWRIGHT_MAX_OPTION_BYTES]; /* compile the source with these; they may change with the sizes */
} tunewright_launch;

typedef struct {
    const char *name;
    size_t bytes;
} tunewright_workspace;

typedef struct {
    int launch_count; /* run them in order */
    tunewright_launch launches[TUNEWRIGHT_MAX_LAUNCHES];
    int workspace_count;
    tunewright_workspace workspaces[TUNEWRIGHT_MAX_WORKSPACES];
} tunewright_plan;

typedef struct {
    const char *vendor; /* the library that this profile stands for, or NULL */
    int (*tw_allows)(const int64_t *sizes);
    int (*tw_plan)(const int64_t *sizes, int64_t compute_units, tunewright_plan *plan);
} tunewright_profile;

typedef struct {
    double threshold;
    int32_t feature, left, right;
} tw_split;

typedef struct {
    void (*features)(const int64_t *sizes, float *features);
    int tree_count;
    const int32_t *roots;
    const tw_split *splits;
    const uint16_t *leaves; /* $full_speed is the best speed */
} tw_forest;

typedef struct {
    const char *device_kind, *operation, *dtype;
    const char *backend; /* "opencl" or "cuda" */
    int size_count;
    const char *const *size_names; /* the order of every `sizes` argument */
    int profile_count;
    const tunewright_profile *profiles; /* in the order of the profiles file */
    const tw_forest *tw_selector;
    const char *device_name; /* as `tunewright devices` prints it */
} tunewright_entry;

/* Python's arithmetic in 64 bits. `state` keeps the first thing that goes wrong. */

enum { TW_FINE, TW_FAILED, TW_ABSENT };

static inline int64_t tw_fail(int *state) {
    if (*state == TW_FINE) *state = TW_FAILED;
    return 1;
}

static inline int64_t tw_absent(int *state) {
    if (*state == TW_FINE) *state = TW_ABSENT;
    return 1;
}

/* A condition's verdict. It is TW_FAILED or TW_ABSENT if its state is. */

enum { TW_FALSE = TW_ABSENT + 1, TW_TRUE };

static inline int tw_verdict(const int *state, double value) {
    return *state != TW_FINE ? *state : value != 0 ? TW_TRUE : TW_FALSE;
}

static inline int tw_not(int verdict) {
    return verdict == TW_TRUE ? TW_FALSE : verdict == TW_FALSE ? TW_TRUE : verdict;
}

/* `decisive` is TW_TRUE for `or`, and TW_FALSE for `and`. It outvotes an absent name on either side. */
static inline int tw_vote(int decisive, int first, int second) {
    if (first == TW_ABSENT) return second == decisive ? decisive : TW_ABSENT;
    return first == decisive || first == TW_FAILED ? first : second;
}

/* A constraint that depends on an absent name holds, and one that fails does not. */
static inline int tw_holds(int verdict) { return verdict == TW_TRUE || verdict == TW_ABSENT; }

static inline int64_t tw_add(int *state, int64_t a, int64_t b) {
    return (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) ? tw_fail(state) : a + b;
}

static inline int64_t tw_subtract(int *state, int64_t a, int64_t b) {
    return (b < 0 ? a > INT64_MAX + b : a < INT64_MIN + b) ? tw_fail(state) : a - b;
}

static inline int64_t tw_multiply(int *state, int64_t a, int64_t b) {
    uint64_t left = a < 0 ? 0 - (uint64_t)a : (uint64_t)a, right = b < 0 ? 0 - (uint64_t)b : (uint64_t)b;
    return right != 0 && left > (uint64_t)INT64_MAX / right ? tw_fail(state) : a * b;
}

static inline int64_t tw_floor_div(int *state, int64_t a, int64_t b) {
    if (b == 0 || (a == INT64_MIN && b == -1)) return tw_fail(state);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t tw_remainder(int *state, int64_t a, int64_t b) {
    if (b == 0) return tw_fail(state);
    if (b == -1) return 0;
    return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
}

static inline int64_t tw_ceil_div(int *state, int64_t a, int64_t b) {
    return tw_floor_div(state, a, b) + (b != 0 && b != -1 && a % b != 0);
}

static inline int64_t tw_round_up(int *state, int64_t value, int64_t multiple) {
    return tw_multiply(state, tw_ceil_div(state, value, multiple), multiple);
}

static inline int64_t tw_power(int *state, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2) result = tw_multiply(state, result, base);
        if (exponent > 1) base = tw_multiply(state, base, base);
    }
    return result;
}

static inline int64_t tw_shift_left(int *state, int64_t value, int64_t bits) {
    return bits < 0 ? tw_fail(state) : tw_multiply(state, value, tw_power(state, 2, bits));
}

static inline int64_t tw_shift_right(int *state, int64_t value, int64_t bits) {
    if (bits < 0) return tw_fail(state);
    return bits > 62 ? -(value < 0) : tw_floor_div(state, value, INT64_C(1) << bits);
}

/* Fractions, so that 30 * 0.1 is 3. Past 64 bits `under` is 0, and only `value` is left. */
typedef struct {
    int64_t over, under;
    double value;
} tw_ratio;

static inline tw_ratio tw_inexact(double value) {
    tw_ratio result = {0, 0, 0};
    result.value = value;
    return result;
}

static inline tw_ratio tw_fraction(int64_t over, int64_t under) {
    int64_t divisor = under, rest = over % under;
    tw_ratio result;
    while (rest != 0) {
        int64_t next = divisor % rest;
        divisor = rest, rest = next;
    }
    if (divisor < 0) divisor = -divisor;
    result.over = over / divisor, result.under = under / divisor;
    result.value = (double)result.over / (double)result.under;
    return result;
}

static inline tw_ratio tw_sum(tw_ratio a, int sign, tw_ratio b) {
    int state = TW_FINE;
    int64_t left = tw_multiply(&state, a.over, b.under), right = tw_multiply(&state, b.over, sign * a.under);
    int64_t over = tw_add(&state, left, right), under = tw_multiply(&state, a.under, b.under);
    return state == TW_FINE && under ? tw_fraction(over, under) : tw_inexact(a.value + sign * b.value);
}

static inline tw_ratio tw_product(tw_ratio a, tw_ratio b) {
    int state = TW_FINE;
    int64_t over = tw_multiply(&state, a.over, b.over), under = tw_multiply(&state, a.under, b.under);
    return state == TW_FINE && under ? tw_fraction(over, under) : tw_inexact(a.value * b.value);
}

static inline tw_ratio tw_divide(int *state, tw_ratio a, tw_ratio b) {
    int own = TW_FINE, sign = b.value < 0 ? -1 : 1;
    int64_t over = tw_multiply(&own, a.over, sign * b.under);
    int64_t under = tw_multiply(&own, sign * a.under, b.over);
    if (b.value == 0) return tw_fraction(tw_fail(state), 1);
    return own == TW_FINE && under ? tw_fraction(over, under) : tw_inexact(a.value / b.value);
}

static inline int64_t tw_int(int *state, double value) {
    return value > -9223372036854775808.0 && value < 9223372036854775808.0 ? (int64_t)value : tw_fail(state);
}

static inline int64_t tw_ceil(int *state, double value) {
    int64_t whole = tw_int(state, value);
    return whole + ((double)whole < value);
}

static inline int64_t tw_floor(int *state, double value) { return -tw_ceil(state, -value); }

static inline int64_t tw_whole(int *state, double value) {
    int64_t whole = tw_int(state, value);
    return (double)whole == value ? whole : tw_fail(state);
}

static inline int64_t tw_within(int *state, int64_t value, int64_t lowest, int64_t highest) {
    return value < lowest || value > highest ? tw_fail(state) : value;
}

static inline int64_t tw_min(int64_t a, int64_t b) { return b < a ? b : a; }
static inline int64_t tw_max(int64_t a, int64_t b) { return b > a ? b : a; }
static inline tw_ratio tw_min_real(tw_ratio a, tw_ratio b) { return b.value < a.value ? b : a; }
static inline tw_ratio tw_max_real(tw_ratio a, tw_ratio b) { return b.value > a.value ? b : a; }
static inline double tw_clamped(int64_t size) { return (double)tw_min(tw_max(size, 1), INT64_C($largest_size)); }

static inline double tw_padded(int64_t size, int64_t tile) {
    return (double)(((int64_t)tw_clamped(size) + tile - 1) / tile * tile);
}

/* Filling in a plan. */

static inline void tw_workspace(tunewright_plan *plan, const char *name, int64_t bytes) {
    plan->workspaces[plan->workspace_count].name = name;
    plan->workspaces[plan->workspace_count++].bytes = (size_t)bytes;
}

static inline tunewright_launch *tw_launch(
    tunewright_plan *plan, const char *source_file, const char *kernel_name, size_t scratch_bytes) {
    tunewright_launch *launch = &plan->launches[plan->launch_count++];
    launch->source_file = source_file;
    launch->kernel_name = kernel_name;
    launch->scratch_bytes = scratch_bytes;
    for (int axis = 0; axis < 3; axis++) launch->global_size[axis] = launch->local_size[axis] = 1;
    return launch;
}

static inline void tw_dimension(int *state, tunewright_launch *launch, int64_t items, int64_t group) {
    if (items < 1 || group < 1) tw_fail(state);
    launch->global_size[launch->dimensions] = (size_t)tw_round_up(state, items, group);
    launch->local_size[launch->dimensions++] = (size_t)group;
}

static inline tunewright_argument *tw_argument(
    tunewright_launch *launch, const char *name, tunewright_argument_kind kind, const char *dtype, size_t bytes) {
    tunewright_argument *argument = &launch->arguments[launch->argument_count++];
    argument->name = name;
    argument->kind = kind;
    argument->dtype = dtype;
    argument->element_bytes = bytes;
    return argument;
}

static inline tunewright_argument *tw_buffer(tunewright_argument *argument, int64_t elements, tunewright_fill fill) {
    argument->elements = (size_t)elements;
    argument->fill = fill;
    return argument;
}

/* Makes the latest argument a symbol. */
static inline void tw_symbol(tunewright_launch *launch) {
    tunewright_argument *latest = &launch->arguments[--launch->argument_count];
    launch->symbols[launch->symbol_count++] = *latest;
    memset(latest, 0, sizeof *latest);
}

static inline void tw_shared(int *state, tunewright_launch *launch, int64_t elements, int64_t element_bytes) {
    int64_t start = tw_round_up(state, (int64_t)launch->scratch_bytes, element_bytes);
    launch->scratch_bytes = (size_t)tw_add(state, start, tw_multiply(state, elements, element_bytes));
}

static inline void tw_text(tunewright_launch *launch, const char *text) {
    memcpy(launch->options + strlen(launch->options), text, strlen(text) + 1);
}

static inline void tw_integer(tunewright_launch *launch, int64_t value) {
    char digits[21] = {0}, *first = digits + 20;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--first = '-';
    tw_text(launch, first);
}

/* As a division, which is exact and needs no locale. */
static inline void tw_real(int *state, tunewright_launch *launch, tw_ratio value, int stays_real) {
    int is_whole = value.under == 1 && !stays_real;
    if (!value.under) tw_fail(state);
    if (!is_whole) tw_text(launch, "(");
    tw_integer(launch, value.over);
    if (!is_whole) tw_text(launch, ".0/"), tw_integer(launch, value.under), tw_text(launch, ")");
}

/* The profiles. */

$definitions

static const tunewright_entry tunewright_entries[TUNEWRIGHT_ENTRY_COUNT] = {
    $entries
};

/* The first entry that matches, or NULL. A NULL argument matches anything.
 * `device` is the name that `tunewright devices` prints, or with its backend in front, as in "cuda:NAME". */
static inline const tunewright_entry *tunewright_find(
    const char *device, const char *operation, const char *dtype) {
    for (int index = 0; index < TUNEWRIGHT_ENTRY_COUNT; index++) {
        const tunewright_entry *entry = &tunewright_entries[index];
        if ((!device || !strcmp(device, entry->device_kind) || !strcmp(device, entry->device_name)) &&
            (!operation || !strcmp(operation, entry->operation)) && (!dtype || !strcmp(dtype, entry->dtype)))
            return entry;
    }
    return NULL;
}

static inline int tw_allowed(const tunewright_profile *profile, const int64_t *sizes) {
    return !profile->tw_allows || profile->tw_allows(sizes);
}

static inline void tw_add_votes(const tunewright_entry *entry, const int64_t *sizes, int64_t *votes) {
    const tw_forest *forest = entry->tw_selector;
    float features[$features];
    if (!forest) return;
    forest->features(sizes, features);
    for (int tree = 0; tree < forest->tree_count; tree++) {
        int32_t node = forest->roots[tree];
        while (node >= 0) {
            const tw_split *split = &forest->splits[node];
            node = features[split->feature] <= split->threshold ? split->left : split->right;
        }
        const uint16_t *leaf = forest->leaves + (size_t)(-1 - node) * (size_t)entry->profile_count;
        for (int profile = 0; profile < entry->profile_count; profile++) votes[profile] += leaf[profile];
    }
}

/* Writes the profiles that the constraints allow, best first and vendors' included, and returns how many.
 * `ranked` needs room for TUNEWRIGHT_MAX_PROFILES. */
static inline int tunewright_rank(const tunewright_entry *entry, const int64_t *sizes, int *ranked) {
    int64_t votes[TUNEWRIGHT_MAX_PROFILES] = {0};
    int count = 0;
    tw_add_votes(entry, sizes, votes);
    for (int profile = 0; profile < entry->profile_count && profile < TUNEWRIGHT_MAX_PROFILES; profile++) {
        if (!tw_allowed(&entry->profiles[profile], sizes)) continue;
        int place = count++;
        for (; place > 0 && votes[ranked[place - 1]] < votes[profile]; place--) ranked[place] = ranked[place - 1];
        ranked[place] = profile;
    }
    return count;
}

/* The best allowed profile that has kernels in this export, so never a vendor's; -1 if there is none. */
static inline int tunewright_select(const tunewright_entry *entry, const int64_t *sizes) {
    int64_t votes[TUNEWRIGHT_MAX_PROFILES] = {0}, most = -1;
    int best = -1;
    tw_add_votes(entry, sizes, votes);
    for (int index = 0; index < entry->profile_count; index++) {
        const tunewright_profile *profile = &entry->profiles[index];
        if (votes[index] > most && profile->tw_plan && tw_allowed(profile, sizes)) {
            best = index;
            most = votes[index];
        }
    }
    return best;
}

/* Fills `plan` and returns 1; or returns 0 if the profile has no kernels or cannot run these sizes. */
static inline int tunewright_make_plan(
    const tunewright_entry *entry, int profile, const int64_t *sizes, int64_t compute_units, tunewright_plan *plan) {
    memset(plan, 0, sizeof *plan);
    if (profile < 0 || profile >= entry->profile_count) return 0;
    const tunewright_profile *chosen = &entry->profiles[profile];
    return chosen->tw_plan && tw_allowed(chosen, sizes) && chosen->tw_plan(sizes, compute_units, plan);
}

#endif
