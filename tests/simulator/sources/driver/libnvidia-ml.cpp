// Stands in for libnvidia-ml.so.1. Its readings are made up: constant, and never throttled.

#include <atomic>
#include <chrono>
#include <cstdint>

#include "cards.h"

namespace {

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7
};
constexpr unsigned CLOCK_MHZ = 1755, MEMORY_CLOCK_MHZ = 2619, WATTS = 100, ENERGY_STEP_MS = 2;
constexpr int MEMORY_CLOCK = 2;
constexpr unsigned long long MEMORY_BYTES = 4ull << 30;

using Handle = intptr_t;  // 1 + the card's number
std::atomic<int> users;

int check(Handle card) {
    return users <= 0 ? UNINITIALIZED : card < 1 || card > card_count() ? INVALID_ARGUMENT : SUCCESS;
}

template <typename Value, typename Given>
int answer(Handle card, Value* to, Given value) {
    if (const int error = check(card)) return error;
    *to = value;
    return SUCCESS;
}

int answer_text(Handle card, char* to, unsigned room, const std::string& text) {
    if (const int error = check(card)) return error;
    return unsigned(snprintf(to, room, "%s", text.c_str())) < room ? SUCCESS : INSUFFICIENT_SIZE;
}

struct Memory {
    unsigned long long total, free, used;
};
struct Utilization {
    unsigned gpu, memory;
};
struct ProcessSamples {
    unsigned version, count;
    unsigned long long since;
    void* samples;
};

}  // namespace

extern "C" {

int nvmlInitWithFlags(unsigned) { return users++, SUCCESS; }
int nvmlInit_v2() { return nvmlInitWithFlags(0); }
int nvmlShutdown() { return users > 0 ? (users--, SUCCESS) : UNINITIALIZED; }
const char* nvmlErrorString(int) { return "Error of the simulated NVML"; }
int nvmlSystemGetDriverVersion(char* to, unsigned room) { return answer_text(1, to, room, "580.0"); }

int nvmlDeviceGetCount_v2(unsigned* count) { return *count = card_count(), users > 0 ? SUCCESS : UNINITIALIZED; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle* card) {
    return answer(Handle(index) + 1, card, index + 1);
}
int nvmlDeviceGetHandleByUUID(const char* uuid, Handle* card) {
    for (int index = 0; index < card_count(); index++)
        if (card_uuid(index) == uuid) return nvmlDeviceGetHandleByIndex_v2(index, card);
    return NOT_FOUND;
}

int nvmlDeviceGetIndex(Handle card, unsigned* index) { return answer(card, index, card - 1); }
int nvmlDeviceGetName(Handle card, char* to, unsigned room) { return answer_text(card, to, room, "Simulated GPU"); }
int nvmlDeviceGetUUID(Handle card, char* to, unsigned room) {
    return answer_text(card, to, room, card_uuid(card - 1));
}
int nvmlDeviceGetMigMode(Handle, unsigned*, unsigned*) { return NOT_SUPPORTED; }

int nvmlDeviceGetClockInfo(Handle card, int clock, unsigned* mhz) {
    return answer(card, mhz, clock == MEMORY_CLOCK ? MEMORY_CLOCK_MHZ : CLOCK_MHZ);
}
int nvmlDeviceGetMaxClockInfo(Handle card, int clock, unsigned* mhz) {
    return nvmlDeviceGetClockInfo(card, clock, mhz);
}
int nvmlDeviceGetCurrentClocksEventReasons(Handle card, unsigned long long* reasons) {
    return answer(card, reasons, 0);
}
int nvmlDeviceGetCurrentClocksThrottleReasons(Handle card, unsigned long long* reasons) {
    return answer(card, reasons, 0);
}
int nvmlDeviceGetPowerUsage(Handle card, unsigned* milliwatts) { return answer(card, milliwatts, 1000 * WATTS); }
int nvmlDeviceGetTotalEnergyConsumption(Handle card, unsigned long long* millijoules) {
    const auto steps =
        std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(ENERGY_STEP_MS);
    return answer(card, millijoules, steps * ENERGY_STEP_MS * WATTS);
}

// What Ray's dashboard asks for.
int nvmlDeviceGetMemoryInfo(Handle card, Memory* memory) {
    return answer(card, memory, Memory{MEMORY_BYTES, MEMORY_BYTES, 0});
}
int nvmlDeviceGetUtilizationRates(Handle card, Utilization* rates) { return answer(card, rates, Utilization{}); }
int nvmlDeviceGetTemperature(Handle card, int, unsigned* celsius) { return answer(card, celsius, 40); }
int nvmlDeviceGetComputeRunningProcesses_v3(Handle card, unsigned* count, void*) { return answer(card, count, 0); }
int nvmlDeviceGetGraphicsRunningProcesses_v3(Handle card, unsigned* count, void*) { return answer(card, count, 0); }
// The bindings expect their first call, which has no room for samples, to be refused.
int nvmlDeviceGetProcessesUtilizationInfo(Handle card, ProcessSamples* list) {
    return list->samples ? answer(card, &list->count, 0) : INSUFFICIENT_SIZE;
}
}
