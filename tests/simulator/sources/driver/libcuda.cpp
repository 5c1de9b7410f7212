// Stands in for libcuda.so.1. It lists the devices and has events; CuPy's stand-in does the rest.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <sstream>
#include <vector>

#include "cards.h"

namespace {

enum { SUCCESS = 0, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101, NOT_SUPPORTED = 801 };
enum { INVALID_CONTEXT = 201, INVALID_HANDLE = 400 };

// An event reads the host's clock.
using Event = std::chrono::steady_clock::time_point;
thread_local int* context = nullptr;

int status = NOT_INITIALIZED;
std::vector<int> visible;

// An entry of CUDA_VISIBLE_DEVICES is an index or the start of one card's UUID. -1 if it is neither.
int card_named(const std::string& entry) {
    int found = -1, matches = 0;
    for (int card = 0; card < card_count(); card++) {
        const bool is_uuid = entry.size() > 4 && card_uuid(card).rfind(entry, 0) == 0;
        if (is_uuid || entry == std::to_string(card)) found = card, matches++;
    }
    return matches == 1 ? found : -1;
}

// The list ends at the first entry that names no card, and a card named twice spoils all of it.
int find_visible_cards() {
    const char* listed = getenv("CUDA_VISIBLE_DEVICES");
    for (int card = 0; !listed && card < card_count(); card++) visible.push_back(card);
    std::istringstream entries(listed ? listed : "");
    for (std::string entry; getline(entries >> std::ws, entry, ',') && card_named(entry) >= 0;) {
        if (std::count(visible.begin(), visible.end(), card_named(entry))) return INVALID_DEVICE;
        visible.push_back(card_named(entry));
    }
    return visible.empty() ? NO_DEVICE : SUCCESS;
}

int check_device(int device) {
    return status ? NOT_INITIALIZED : device < 0 || device >= int(visible.size()) ? INVALID_DEVICE : SUCCESS;
}

}  // namespace

extern "C" {

int cuInit(unsigned) {
    static const int first_result = find_visible_cards();
    return status = first_result;
}

int cuDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }

int cuDeviceGetCount(int* count) { return *count = visible.size(), status ? NOT_INITIALIZED : SUCCESS; }

int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, check_device(ordinal); }

int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
    if (const int error = check_device(device)) return error;
    std::string digits = card_uuid(visible[device]).substr(4);
    digits.erase(std::remove(digits.begin(), digits.end(), '-'), digits.end());
    for (int at = 0; at < 16; at++) uuid[at] = std::stoi(digits.substr(2 * at, 2), nullptr, 16);
    return SUCCESS;
}

int cuDeviceGetName(char* name, int room, int device) {
    return strncpy(name, "Simulated GPU", room), check_device(device);
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = size_t(1) << 30, check_device(device); }

int cuDevicePrimaryCtxRetain(int** made, int device) { return *made = new int(device), check_device(device); }

int cuCtxSetCurrent(int* chosen) { return context = chosen, SUCCESS; }

int cuCtxGetDevice(int* device) { return context ? (*device = *context, int(SUCCESS)) : INVALID_CONTEXT; }

int cuCtxSynchronize() { return context ? int(SUCCESS) : INVALID_CONTEXT; }

// This memory only clears a cache, which is not simulated.
int cuMemAlloc_v2(unsigned long long* address, size_t) { return *address = 256, cuCtxSynchronize(); }

int cuMemsetD8Async(unsigned long long, unsigned char, size_t, void*) { return cuCtxSynchronize(); }

int cuEventCreate(Event** event, unsigned) { return *event = new Event, cuCtxSynchronize(); }

int cuEventRecord(Event* event, void*) { return *event = Event::clock::now(), cuCtxSynchronize(); }

int cuEventElapsedTime(float* ms, Event* start, Event* end) {
    if (*start == Event() || *end == Event()) return INVALID_HANDLE;
    return *ms = std::chrono::duration<float, std::milli>(*end - *start).count(), SUCCESS;
}

int cuGetErrorName(int, const char** name) { return *name = nullptr, NOT_SUPPORTED; }

// NVRTC asks a driver that it finds for its cache of compilations.
int cuGetExportTable(const void** table, const void*) { return *table = nullptr, NOT_SUPPORTED; }
}
