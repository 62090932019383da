# The UCI Online Retail data set: Daqing Chen, Sai Liang Sain and Kun Guo (2012), CC BY 4.0, doi:10.24432/C5BW33.
# It is one table of invoice lines. With its CSV files, one for each day:
#
#   rowknit local up
#   rowknit publish invoice_lines by-day/*.csv.gz
#   rowknit run --once
#   rowknit get 17850
name: online_retail
timezone: Europe/London         # the times carry no offset
kafka:
  bootstrap_servers: 127.0.0.1:${KAFKA_PORT:-9092}
cassandra:
  port: ${CASSANDRA_PORT:-9042}

entities:
  customer:                     # there is no customer table, so each line also updates its customer
    key: [customer_id]
    fields: {customer_id: bigint, country: string, last_seen: timestamp}
    daily:
      topic: invoice_lines
      fields: {CustomerID: bigint, Country: string, InvoiceDate: timestamp}    # ids read 17850.0
      steps:
        - filter: CustomerID is not null                                       # a quarter have none
        - set: {customer_id: CustomerID, last_seen: InvoiceDate}
      timestamp: last_seen

  lines:                        # lines have no key of their own, so their place in a file is one
    customer: customer_id
    key: [customer_id, file, line]
    keep: {last: 20, by: sold_at}
    fields:
      customer_id: bigint
      file: string
      line: int
      invoice: string
      description: string
      quantity: int
      unit_price: decimal(12,3)  # a few prices are finer than a penny
      sold_at: timestamp
    daily:
      topic: invoice_lines
      fields:
        CustomerID: bigint
        InvoiceNo: string
        Description: string
        Quantity: int
        UnitPrice: decimal(12,3)
        InvoiceDate: timestamp
      steps:
        - filter: CustomerID is not null
        - set:
            customer_id: CustomerID
            file: _headers.file
            line: _headers.line
            invoice: InvoiceNo
            unit_price: UnitPrice
            sold_at: InvoiceDate
      timestamp: sold_at

odm:
  precalculations:
    total: {of: lines, value: "coalesce(sum(quantity * unit_price), 0)"}
    invoices: {of: lines, value: count(distinct invoice)}
