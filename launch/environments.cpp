#include "launch/environments.h"

#include "graph/core/text.h"
#include "launch/child.h"
#include "launch/installation.h"

#include <fstream>
#include <set>

namespace fusescope {
namespace {

/// In the order of their names. None if the folder cannot be read.
std::set<std::filesystem::path> entriesOf(const std::filesystem::path& folder) {
    std::error_code ignored;
    return {std::filesystem::directory_iterator(folder, ignored), std::filesystem::directory_iterator()};
}

std::filesystem::path pythonIn(const std::filesystem::path& programs) {
    std::error_code ignored;
    const bool isOurs = std::filesystem::equivalent(programs, installation().python.parent_path(), ignored);
    for (const char* name : {"python", "python3"}) {
        if (!isOurs && std::filesystem::exists(programs / name, ignored)) {
            return programs / name;
        }
    }
    return {};
}

std::string torchIn(const std::filesystem::path& prefix) {
    for (const std::filesystem::path& library : entriesOf(prefix / "lib")) {
        std::ifstream file;
        if (library.filename().string().starts_with("python3")) {
            file.open(library / "site-packages/torch/version.py");
        }
        for (std::string line; std::getline(file, line);) {
            if (const std::vector<std::string> parts = split(line, '\'');
                line.starts_with("__version__") && parts.size() > 1) {
                return parts[1];
            }
        }
    }
    return {};
}

} // namespace

std::filesystem::path activePython() {
    std::vector<std::string> folders = split(environmentVariable("PATH"), ':');
    for (const char* name : {"CONDA_PREFIX", "VIRTUAL_ENV"}) {
        if (const std::string prefix = environmentVariable(name); !prefix.empty()) {
            folders.insert(folders.begin(), prefix + "/bin");
        }
    }
    for (const std::string& folder : folders) {
        if (std::filesystem::path python = folder.starts_with('/') ? pythonIn(folder) : ""; !python.empty()) {
            return python;
        }
    }
    return {};
}

std::vector<Environment> environmentsWithTorch(const std::filesystem::path& project) {
    const std::filesystem::path home = environmentVariable("HOME");
    std::vector prefixes{activePython().parent_path().parent_path()};
    std::error_code ignored;
    for (auto folder = std::filesystem::absolute(project, ignored); folder.has_relative_path();
         folder = folder.parent_path()) {
        prefixes.insert(prefixes.end(),
                        {folder / ".venv", folder / "venv", folder / "env", folder / ".pixi/envs/default"});
    }
    std::ifstream conda(home / ".conda/environments.txt");
    for (std::string line; std::getline(conda, line);) {
        prefixes.emplace_back(trimmed(line));
    }
    for (const char* folder : {".virtualenvs", ".cache/pypoetry/virtualenvs", ".pyenv/versions"}) {
        std::ranges::copy(entriesOf(home / folder), std::back_inserter(prefixes));
    }
    std::vector<Environment> found;
    for (const std::filesystem::path& prefix : prefixes) {
        Environment each{prefix.empty() ? "" : pythonIn(prefix.lexically_normal() / "bin")};
        each.torch = each.python.empty() ? "" : torchIn(prefix);
        if (!each.torch.empty() && std::ranges::count(found, each.python, &Environment::python) == 0) {
            found.push_back(std::move(each));
        }
    }
    return found;
}

} // namespace fusescope
