#include "framework/handles.hpp"

#include <array>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;

Settings parse_settings(const std::string& list) {
  Settings settings;
  for (const std::string& item : split_list(list)) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos) throw std::invalid_argument("'" + item + "' is not name=value");
    settings.emplace_back(item.substr(0, equals), item.substr(equals + 1));
  }
  return settings;
}

void open_fast(const Settings& settings, MPI_Comm* comm) {
  MPI_Info info = MPI_INFO_NULL;
  mpi(MPI_Info_create(&info));
  const std::unique_ptr<MPI_Info, int (*)(MPI_Info*)> owner(&info, MPI_Info_free);
  for (const auto& [name, value] : settings) mpi(MPI_Info_set(info, name.c_str(), value.c_str()));
  ours(gpuferry_comm_dup(MPI_COMM_WORLD, info, comm));
}

}  // namespace

void ours(int gpuferry_code) {
  if (gpuferry_code != GPUFERRY_SUCCESS) throw std::runtime_error(gpuferry_last_error());
}

void mpi(int mpi_code) {
  if (mpi_code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(mpi_code, text.data(), &length);
  throw std::runtime_error(std::string("MPI: ") + text.data());
}

Datatype Datatype::commit(MPI_Datatype type) {
  Datatype owner;
  owner.type_ = std::shared_ptr<MPI_Datatype>(new MPI_Datatype(type), [](MPI_Datatype* handle) {
    MPI_Type_free(handle);
    delete handle;
  });
  mpi(MPI_Type_commit(owner.type_.get()));
  return owner;
}

Communicator::Communicator(Kind kind, std::string settings)
    : kind_(kind), settings_(std::move(settings)), comm_(new MPI_Comm(MPI_COMM_NULL), [](MPI_Comm* handle) {
        if (*handle != MPI_COMM_NULL) MPI_Comm_free(handle);
        delete handle;
      }) {}

void Communicator::open() const {
  const Settings settings = parse_settings(settings_);
  if (kind_ == Kind::fast) {
    if (*comm_ == MPI_COMM_NULL) open_fast(settings, comm_.get());
    return;
  }
  if (*comm_ == MPI_COMM_NULL) mpi(MPI_Comm_dup(MPI_COMM_WORLD, comm_.get()));
  for (const auto& [name, value] : settings) ours(gpuferry_comm_set(*comm_, name.c_str(), value.c_str()));
}

std::vector<std::string> split_list(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream >> std::ws, item, ',');) {
    item.erase(item.find_last_not_of(' ') + 1);
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

}  // namespace bench
