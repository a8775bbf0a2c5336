#include "datatype/datatype.hpp"

#include "base/immortal.hpp"
#include "base/keyval.hpp"
#include "base/private_self.hpp"
#include "base/registry.hpp"
#include "datatype/contents.hpp"
#include "support/quirks.hpp"

namespace gpuferry {
namespace {

// No address lies in the first page.
constexpr int64_t kLowestAddress = 4096;

using Datatypes = Registry<MPI_Datatype, const Datatype>;

// The delete callback of an attribute that has no value. It is there to tell of the handle's end.
int forget_datatype(MPI_Datatype handle, int /*key*/, void* /*value*/, void* /*extra*/) {
  immortal<Datatypes>().erase(handle);
  return MPI_SUCCESS;
}

int attribute_key() {
  return keyval<MPI_Type_create_keyval, MPI_Type_free_keyval, forget_datatype>(MPI_TYPE_NULL_COPY_FN);
}

// A late call can decode any other type again, but MPI cannot tell it that one is a view.
void forget_all_but_views() {
  auto& known = immortal<Datatypes>();
  for (const auto& [handle, type] : known.erase_all()) {
    if (type->view_element() != nullptr) known.insert(handle, type);
  }
}

// MPI has no query for this, but checks it in every send. The profiling name keeps tools from counting a message.
bool is_committed(MPI_Datatype handle) {
  const char unread = 0;
  return PMPI_Send(&unread, 1, handle, MPI_PROC_NULL, 0, PrivateSelf().get()) == MPI_SUCCESS;
}

const Datatype& remember(MPI_Datatype handle, const std::shared_ptr<const Datatype>& type) {
  [[maybe_unused]] static const bool is_released_at_the_end = [] {
    at_finalize(FinalStage::datatypes, forget_all_but_views);
    return true;
  }();
  const int key = type->is_predefined() ? MPI_KEYVAL_INVALID : attribute_key();
  const auto [known, is_new] = immortal<Datatypes>().insert(handle, type);
  if (is_new && !type->is_predefined()) check_mpi(MPI_Type_set_attr(handle, key, nullptr), "MPI_Type_set_attr");
  return *known;
}

}  // namespace

const Datatype& Datatype::of(MPI_Datatype handle, const char* name) {
  if (const Datatype* known = immortal<Datatypes>().find(handle)) return *known;
  const auto refuse = [&](const char* cause) {
    throw Error(GPUFERRY_ERROR_ARGUMENT, concat(name, cause), MPI_ERR_TYPE);
  };
  if (handle == MPI_DATATYPE_NULL || handle == MPI_Datatype{}) refuse(" is MPI_DATATYPE_NULL");
  const auto type = std::make_shared<Datatype>(handle);
  if (!type->is_predefined() && !is_committed(handle)) refuse(" is not a committed datatype: call MPI_Type_commit");
  type->is_misread_by_mpi_ = !type->is_predefined() && type->size() != 0 &&
                             has_quirk(Quirk::inner_negative_extent_misplaces) && has_inner_negative_extent(handle);
  // Decoding refuses what the MPI would misread, which it would in host memory too.
  if (!type->is_predefined() && has_quirk(Quirk::stride_minus_one_is_contiguous)) type->decoded();
  return remember(handle, type);
}

void Datatype::describe(MPI_Datatype handle, const std::shared_ptr<const Datatype>& type) { remember(handle, type); }

Datatype::Datatype(MPI_Datatype handle)
    : handle_(handle),
      size_(size_of(handle)),
      extent_(extent_of(handle)),
      is_predefined_(gpuferry::is_predefined(handle)) {
  MPI_Count lowest = 0;
  MPI_Count span = 0;
  check_mpi(MPI_Type_get_true_extent_x(handle, &lowest, &span), "MPI_Type_get_true_extent_x");
  may_hold_addresses_ = lowest >= kLowestAddress;
}

Datatype::Datatype(MPI_Datatype handle, MPI_Datatype element, std::span<const Dimension> dimensions)
    : Datatype(handle) {
  const Datatype& given = of(element, "element");
  view_element_ = given.view_element_ != nullptr ? given.view_element_ : given.shared_from_this();
  is_misread_by_mpi_ =
      given.is_misread_by_mpi_ || (given.extent_ < 0 && has_quirk(Quirk::inner_negative_extent_misplaces));
  view_element_->decoded();  // while its handle is alive
  decode_from(element, dimensions);
}

void Datatype::decode_from(MPI_Datatype element, std::span<const Dimension> dimensions) const {
  const std::lock_guard lock(mutex_);
  if (is_decoded_) return;
  Decoded found = decode(element, dimensions, extent_);
  if (found.layout.size() != size_) {
    fail(GPUFERRY_ERROR_UNSUPPORTED, "the datatype's constructors give ", found.layout.size(), " bytes, but MPI says ",
         size_);
  }
  details_ = {std::make_shared<SharedLayout>(std::move(found.layout)), std::move(found.unit)};
  is_decoded_.store(true, std::memory_order_release);
}

const Signature* Datatype::basic() const {
  const Signature* unit = decoded().unit.get();
  return unit != nullptr && unit->basic != MPI_DATATYPE_NULL ? unit : nullptr;
}

MPI_Datatype Datatype::dense() const {
  if (is_basic()) return handle_;
  const Signature& unit = *decoded().unit;
  const std::lock_guard lock(mutex_);
  if (dense_.get() == MPI_DATATYPE_NULL) dense_ = dense_type(unit, size_);
  return dense_.get();
}

}  // namespace gpuferry
