#include "command/flags.h"

#include "command/terminal.h"
#include "graph/core/error.h"
#include "graph/core/text.h"

#include <charconv>
#include <cmath>
#include <fmt/format.h>
#include <getopt.h>
#include <utility>

namespace fusescope {

namespace {

/// Scripts may write a switch as --json=true.
bool truthOf(const std::string& flag, const std::string& text) {
    const auto isAmong = [&](std::string_view words) {
        return std::ranges::count(split(words, ' '), lowered(text)) > 0;
    };
    if (!isAmong("true on yes 1 false off no 0")) {
        throw UsageError(fmt::format("{} cannot be '{}'.", flag, text),
                         "It takes no value, or true or false.");
    }
    return isAmong("true on yes 1");
}

} // namespace

ReadFlags readFlags(const Flags& flags, std::vector<std::string> arguments, bool stopsAtWord) {
    constexpr int firstCode = 256;
    std::string letters = stopsAtWord ? "+:" : "-:";
    std::vector<option> table;
    for (const Flag& flag : flags) {
        table.push_back({flag.name.c_str(), flag.value.empty() ? optional_argument : required_argument,
                         nullptr,
                         flag.letter != 0 ? flag.letter : firstCode + static_cast<int>(table.size())});
        letters += flag.letter == 0 ? "" : flag.letter + std::string(flag.value.empty() ? "" : ":");
    }
    table.emplace_back();
    arguments.insert(arguments.begin(), "fusescope");
    std::vector<char*> pointers;
    std::ranges::transform(arguments, std::back_inserter(pointers),
                           [](std::string& each) { return each.data(); });
    pointers.push_back(nullptr);

    ReadFlags read;
    optind = 0; // It starts afresh.
    for (;;) {
        const auto place = static_cast<std::size_t>(std::max(optind, 1));
        // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
        const int code = getopt_long(static_cast<int>(arguments.size()), pointers.data(), letters.c_str(),
                                     table.data(), nullptr);
        if (code == -1) {
            break;
        }
        if (code == 1) {
            read.words.emplace_back(optarg);
            continue;
        }
        const std::string written = arguments.at(place).substr(0, arguments.at(place).find('='));
        if (code == ':') {
            throw UsageError(written + " needs a value.", "See --help.");
        }
        const auto index =
            static_cast<std::size_t>(std::ranges::find(table, code, &option::val) - table.begin());
        // A shortened name would stop working as soon as a later option began the same.
        if (index >= flags.size() || (written.starts_with("--") && written.substr(2) != flags[index].name)) {
            throw UsageError(fmt::format("This command has no option {}.", arguments.at(place)),
                             "See --help.");
        }
        if (flags[index].value.empty() && optarg != nullptr && !truthOf(written, optarg)) {
            continue;
        }
        // That is what an unset variable of the shell gives.
        if (optarg != nullptr && *optarg == 0 &&
            (flags[index].value.starts_with("FILE") || flags[index].value.starts_with("OUT."))) {
            warn(written + " is given an empty name, so it does nothing.");
        }
        read.given.insert(flags[index].name);
        flags[index].take(optarg != nullptr ? optarg : "");
    }
    read.words.insert(read.words.end(), arguments.begin() + optind, arguments.end());
    return read;
}

std::string helpFor(const Flags& flags) {
    constexpr std::size_t indent = 32;
    constexpr std::size_t width = 100;
    std::string text;
    for (const Flag& flag : flags) {
        std::string line = fmt::format(
            "  {}--{} {}", flag.letter != 0 ? fmt::format("-{}, ", flag.letter) : "", flag.name, flag.value);
        bool isFirst = true;
        for (const std::string& word : split(flag.help, ' ')) {
            if (line.size() + word.size() >= width ||
                (std::exchange(isFirst, false) && line.size() >= indent)) {
                text += std::exchange(line, {}) + '\n';
            }
            line.resize(std::max(line.size(), indent - 1), ' ');
            line += ' ' + word;
        }
        text += line + '\n';
    }
    return text;
}

double numberFor(std::string_view flag, const std::string& text, double least, double most, bool isWhole) {
    double number = 0;
    const char* end = std::to_address(text.end());
    const auto [last, problem] = std::from_chars(text.data(), end, number);
    if (problem != std::errc() || last != end || std::isnan(number) || number < least || number > most ||
        (isWhole && number != std::trunc(number))) {
        throw UsageError(fmt::format("--{} cannot be '{}'.", flag, text),
                         fmt::format("Give a {}number from {} to {}.", isWhole ? "whole " : "", least, most));
    }
    return number;
}

} // namespace fusescope
