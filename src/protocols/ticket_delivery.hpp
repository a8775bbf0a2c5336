#pragma once

#include "protocols/delivery.hpp"
#include "protocols/local_node.hpp"

namespace gpuferry {

// A delivery by a ticket of this node. It counts among the node's readers until it gives the ticket back.
class TicketDelivery : public Delivery {
 protected:
  TicketDelivery(LocalNode& node, const Destination& to, const Announcement& announcement)
      : node_(node),
        to_(to),
        sender_(*announcement.peer),
        ticket_(sender_.board().ticket(announcement.ticket)),
        number_(announcement.ticket) {
    ++node_.readers;
    is_enqueueable = true;
    sender_.restart_nudging();
  }

  void give_back_ticket() {
    give_back(sender_, number_);
    --node_.readers;
  }

  LocalNode& node_;
  Destination to_;
  Peer& sender_;
  Ticket& ticket_;
  uint32_t number_;
};

}  // namespace gpuferry
