// The simulated cards, as both libraries see them.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

inline int card_count() {
    const char* count = getenv("SIMULATED_GPUS");
    return count && *count ? atoi(count) : 1;
}

// The card's number stands first, so that a short prefix tells the cards apart.
inline std::string card_uuid(int card) {
    char text[64];
    snprintf(text, sizeof text, "GPU-%02x51d0c5-7e57-4ab1-8000-0123456789ab", card);
    return text;
}
