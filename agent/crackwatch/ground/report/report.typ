// All text comes from content.json as strings, so none of it is read as markup.
#let report = json("content.json")
#let soft = rgb("#555b64")
#set document(title: report.title)
#set text(size: 9.5pt, font: ("Noto Sans", "DejaVu Sans", "Libertinus Serif"), number-type: "lining")
#set par(leading: 0.55em)
#set page(paper: "a4", margin: (x: 18mm, y: 18mm), footer: context text(8pt, soft)[
  #report.title #h(1fr) Page #counter(page).display("1 of 1", both: true)
])
#show heading.where(level: 1): it => block(above: 20pt, below: 9pt, width: 100%, stroke: (bottom: 1pt), inset: (bottom: 5pt), sticky: true, text(13pt, it.body))
#show heading.where(level: 2): it => block(above: 16pt, below: 8pt, sticky: true, text(11pt, it.body))
#show link: set text(rgb("#005a8f"))

#let anchor(name) = if name != none [#metadata(none)#label(name)]

#let cell(one) = {
  anchor(one.anchor)
  if one.colour != none { box(square(size: 0.7em, fill: rgb(one.colour))) + sym.space.nobreak }
  if one.link != none { link(label(one.link), one.text) } else { one.text }
}

#let facts(part) = grid(
  columns: (auto, 1fr), column-gutter: 10pt, row-gutter: 6pt,
  ..part.pairs.map(((name, value)) => (text(soft, name), cell(value))).flatten(),
)

#let layouts = (
  heading: part => {
    if part.new_page { pagebreak(weak: true) }
    heading(level: part.level, anchor(part.anchor) + part.text)
  },
  paragraph: part => block(sticky: true, if part.strong { text(12pt, weight: "bold", part.text) } else { part.text }),
  facts: part => block(sticky: part.pairs.len() < 6, facts(part)),
  caveats: part => block(fill: rgb("#fdf9d0"), inset: 8pt, width: 100%, list(..part.texts)),
  legend: part => block(sticky: true, text(8.5pt, part.cells.map(cell).join(h(12pt)))),
  table: part => text(8.3pt, table(
    columns: range(part.head.len()).map(column => if column == part.wide { 1fr } else { auto }),
    align: (column, _) => if column in part.numbers { right } else { left },
    stroke: (_, _) => (bottom: 0.4pt + rgb("#c4c9d0")), inset: (left: 0pt, right: 8pt, y: 3.5pt),
    table.header(..part.head.map(name => text(soft, weight: "bold", name))),
    ..part.rows.flatten().map(cell),
  )),
  drawing: part => block(breakable: false, {
    anchor(part.anchor)
    block(below: 4pt, text(8.5pt, soft, part.caption))
    box(width: 174mm, height: part.height * 1mm, {
      image(bytes(part.svg), format: "svg", width: 100%)
      for (box: (x, y, width, height), link: target) in part.links {
        place(top + left, dx: x * 1mm, dy: y * 1mm, link(label(target), box(width: width * 1mm, height: height * 1mm)))
      }
    })
  }),
  card: part => block(breakable: false, above: 8pt, below: 8pt, width: 100%, stroke: (top: 2pt + rgb(part.colour)), inset: (top: 6pt), grid(
    columns: (..part.pictures.map(_ => 54mm), 1fr), column-gutter: 8pt,
    ..part.pictures.map(((caption, name)) => stack(spacing: 3pt, image(name, width: 100%, height: 40.5mm, fit: "contain"), text(8pt, soft, caption))),
    {
      anchor(part.anchor)
      block(below: 7pt, text(11pt, weight: "bold", part.title))
      text(8.3pt, facts(part.facts))
    },
  )),
  signature: part => block(above: 28pt, breakable: false, grid(
    columns: (1fr, 1fr, 1fr), column-gutter: 16pt, align: bottom,
    ..(part.inspector, part.issued, "").map(value => block(width: 100%, stroke: (bottom: 0.6pt), inset: (bottom: 4pt), strong(value))),
    ..("Inspector", "Date of issue", "Signature").map(name => pad(top: 4pt, text(8pt, soft, name))),
  )),
)

#grid(
  columns: (1fr, auto), align: horizon, column-gutter: 10pt,
  stack(spacing: 9pt, text(soft, ("Inspection report", report.firm).filter(each => each != none).join(" · ")), text(22pt, weight: "bold", report.title)),
  if report.logo != none { image(report.logo, width: 50mm, height: 16mm, fit: "contain") },
)
#v(6pt)
#for part in report.blocks { layouts.at(part.type)(part) }
