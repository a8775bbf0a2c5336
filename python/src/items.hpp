// The types of an array's items, as each protocol spells them and as MPI does.
#pragma once

#include <gpuferry.h>

#include <string_view>

namespace gpuferry::python {

// `kind` is NumPy's letter. 'E' is bfloat16, and 'V' is anything without a meaning here.
struct ItemType {
  char kind = 'V';
  int64_t size = 1;

  bool operator==(const ItemType&) const = default;

  bool is_half() const { return size == 2 && (kind == 'f' || kind == 'E'); }
  // Records, strings, dates and the like, which travel as bytes.
  bool is_opaque() const;
  // MPI must be running.
  MPI_Datatype element() const;
};

// For a format of the struct module, without its byte order.
char kind_of_format(std::string_view format);

// For a type code of DLPack.
char kind_of_code(uint8_t code);

}  // namespace gpuferry::python
