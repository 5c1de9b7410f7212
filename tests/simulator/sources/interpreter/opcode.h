// Reading an opcode. A decoder takes the modifiers that it knows, and any that is left is an error.
#pragma once

#include "machine.h"
#include "numbers.h"

class Opcode {
  public:
    std::string spelling, name;
    std::vector<int> shape;  // how many slots each operand has

    // From a line such as "ld.global.v2.f32 2 2".
    explicit Opcode(const std::string& line) {
        std::istringstream words(line);
        words >> spelling;
        for (int slots; words >> slots;) shape.push_back(slots);
        std::istringstream parts(spelling);
        getline(parts, name, '.');
        for (std::string part; getline(parts, part, '.');) modifiers.push_back(part);
    }

    using Words = std::initializer_list<const char*>;

    bool is(Words names) const { return std::find(names.begin(), names.end(), name) != names.end(); }

    bool take(const char* modifier) {
        const auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
        if (found == modifiers.end()) return false;
        modifiers.erase(found);
        return true;
    }

    // Which of them it has, or -1.
    int choose(Words choices) {
        for (size_t at = 0; at < choices.size(); at++)
            if (take(choices.begin()[at])) return at;
        return -1;
    }

    int require(Words choices) {
        const int choice = choose(choices);
        if (choice < 0) refuse();
        return choice;
    }

    std::optional<Type> peek_type() const {
        for (const std::string& modifier : modifiers)
            if (const auto type = type_named(modifier)) return type;
        return {};
    }

    Type take_type() {
        for (const std::string& modifier : modifiers)
            if (const auto type = type_named(modifier)) return take(modifier.c_str()), *type;
        refuse();
    }

    void expect_shape(const std::vector<int>& expected) const {
        if (shape != expected) fail(INVALID_PTX, "unknown form of operands for %s", spelling.c_str());
    }

    void expect_nothing_left() const {
        if (!modifiers.empty())
            fail(INVALID_PTX, "unknown modifier .%s in %s", modifiers[0].c_str(), spelling.c_str());
    }

    [[noreturn]] void refuse() const { fail(INVALID_PTX, "unknown instruction %s", spelling.c_str()); }

  private:
    std::vector<std::string> modifiers;

    static std::optional<Type> type_named(const std::string& word) {
        if (word == "pred") return Type{Type::UNSIGNED, 1};
        if (word == "f16x2") return Type{Type::FLOAT, 16, 2};
        if (word == "bf16" || word == "bf16x2") return Type{Type::BFLOAT, 16, word == "bf16" ? 1 : 2};
        for (int bits : {8, 16, 32, 64}) {
            if (word.empty() || word.substr(1) != std::to_string(bits)) continue;
            if (word[0] == 'b' || word[0] == 'u') return Type{Type::UNSIGNED, bits};
            if (word[0] == 's') return Type{Type::SIGNED, bits};
            if (word[0] == 'f' && bits > 8) return Type{Type::FLOAT, bits};
        }
        return {};
    }
};

template <typename Function, size_t... SOURCE>
Semantics lanewise(const Opcode& opcode, Function function, std::index_sequence<SOURCE...>) {
    opcode.expect_shape(std::vector<int>(1 + sizeof...(SOURCE), 1));
    return [function](Warp& warp) {
        const Function compute = function;  // a copy that no store to a register can change
        u64* result = warp.operand(0).data();
        const u64* sources[] = {warp.operand(1 + SOURCE).data()...};
        for (int lane : each{warp.active}) result[lane] = compute(sources[SOURCE][lane]...);
    };
}

// An instruction whose first operand becomes a function of its others, in each lane by itself.
template <int SOURCES, typename Function>
Semantics lanewise(const Opcode& opcode, Function function) {
    return lanewise(opcode, function, std::make_index_sequence<SOURCES>());
}

inline void do_nothing(Warp&) {}
