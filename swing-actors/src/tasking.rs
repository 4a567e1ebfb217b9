//! Which nodes of a routing tree should aggregate, and the files that hold such trees: CSV with the columns
//! `node,parent,compute,transmit` and perhaps `data`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
pub use swing_protocol::tasking::*;

use crate::table::{Row, Table, legible, read_text};

/// Costs are exact to this many decimal places.
const MAX_DECIMALS: i32 = 12;
/// How many nodes of a cycle a message lists.
const CYCLE_SHOWN: usize = 8;

/// A tree whose nodes have names.
#[derive(Clone, Debug)]
pub struct NamedTree {
    /// The tree.
    pub tree: Tree,
    /// Each node's name.
    pub names: Vec<String>,
    /// The ticks in one of the file's units of time.
    pub ticks_per_unit: f64,
}

/// Which columns a file must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Columns {
    /// The shape and the costs.
    All,
    /// `node` and `parent`. Costs are left at zero.
    Shape,
}

impl NamedTree {
    /// Reads a tree file.
    pub fn read(path: &Path, columns: Columns) -> anyhow::Result<Self> {
        let tree = read_text(path).and_then(|text| Self::parse(&text, columns));
        tree.with_context(|| format!("cannot read the tree in {}", path.display()))
    }

    /// Parses the text of a tree file. An error names its line.
    pub fn parse(text: &str, columns: Columns) -> anyhow::Result<Self> {
        let is_header = |row: &&Row| row.column("node").and(row.column("parent")).is_some();
        let table = Table::parse(text, |rows| rows.iter().find(is_header))
            .context("there is no header with the columns node and parent; start with node,parent,compute,transmit")?;
        let rows = table.rows().take(MAX_NODES + 1).collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(rows.len() <= MAX_NODES, TreeError::TooLarge);
        let name_column = column(&table, "node")?;
        let names: Vec<_> = rows.iter().map(|row| row.cell(name_column).to_owned()).collect();
        let parents = parents(&rows, &names, column(&table, "parent")?)?;
        let cost_columns = (columns == Columns::All).then(|| cost_columns(&table)).transpose()?;
        let costs = rows.iter().zip(&parents).map(|(row, parent)| match cost_columns {
            Some(columns) => costs(&table, row, columns, parent.is_none()),
            None => Ok(([0.0; 2], 1)),
        });
        let costs = costs.collect::<anyhow::Result<Vec<_>>>()?;

        let mut decimals = costs.iter().flat_map(|(times, _)| times.map(decimals)).max().unwrap_or(0);
        loop {
            let ticks_per_unit = 10f64.powi(decimals);
            let nodes = parents.iter().zip(&costs).map(|(&parent, &(times, data))| {
                let [compute, transmit] = times.map(|time| (time * ticks_per_unit).round() as Ticks);
                Node { parent, costs: Costs::new(compute, transmit, data) }
            });
            match Tree::new(nodes.collect()) {
                Ok(tree) => return Ok(Self { tree, names, ticks_per_unit }),
                Err(TreeError::TooCostly) if decimals > 0 => decimals -= 1,
                Err(error) => return Err(explain(error, &rows, &names)),
            }
        }
    }

    /// `ticks` in the file's unit of time.
    pub fn time(&self, ticks: Ticks) -> f64 {
        ticks as f64 / self.ticks_per_unit
    }
}

/// A heading's name, and the unit after it, as in `compute (ms)`.
fn name_and_unit(heading: &str) -> (&str, &str) {
    let (name, unit) = heading.split_once(['(', '[']).unwrap_or((heading, ""));
    (name.trim(), unit.trim_end_matches([')', ']']).trim())
}

fn column(table: &Table, name: &str) -> anyhow::Result<usize> {
    let Row { line, cells, .. } = table.header();
    let is_meant = |column: &usize| name_and_unit(&cells[*column]).0.eq_ignore_ascii_case(name);
    match (0..cells.len()).filter(is_meant).collect::<Vec<_>>()[..] {
        [column] => Ok(column),
        [] => bail!("line {line}: the header has no column named {name}; add it"),
        ref all => bail!("line {line}: the header has {} columns named {name}; remove all but one", all.len()),
    }
}

/// The columns of the compute and transmit times, and that of the data if there is one.
fn cost_columns(table: &Table) -> anyhow::Result<([usize; 2], Option<usize>)> {
    let (Row { line, cells, .. }, times) = (table.header(), [column(table, "compute")?, column(table, "transmit")?]);
    let [one, other] = times.map(|column| name_and_unit(&cells[column]).1);
    ensure!(one == other, "line {line}: compute and transmit have different units; give both in one");
    // It may be left out, so a near miss must not pass for that.
    let may_be_data = cells.iter().map(|cell| cell.to_lowercase()).any(|cell| cell.contains("data") || cell == "dat");
    Ok((times, may_be_data.then(|| column(table, "data")).transpose()?))
}

/// Each row's parent. A name that matches none exactly may differ from one in letter case, or by
/// the ".0" that a data frame gives to a column of numbers with a gap in it.
fn parents(rows: &[Row], names: &[String], column: usize) -> anyhow::Result<Vec<Option<usize>>> {
    let loosely = |name: &str| name.strip_suffix(".0").unwrap_or(name).to_lowercase();
    let mut exact = HashMap::new();
    let mut loose = HashMap::new();
    for (node, (Row { line, .. }, name)) in rows.iter().zip(names).enumerate() {
        ensure!(!name.is_empty(), "line {line}: the node has no name; name it or remove the row");
        if let Some(first) = exact.insert(legible(name, *line)?, node) {
            bail!("line {line}: node {name:?} is already on line {}; give each node one row", rows[first].line);
        }
        loose.entry(loosely(name)).and_modify(|only| *only = None).or_insert(Some(node));
    }
    let parent = |(row, name): (&Row, &String)| match row.cell(column) {
        "" => Ok(None),
        parent => exact.get(parent).copied().or_else(|| *loose.get(&loosely(parent))?).map(Some).with_context(|| {
            format!(
                "line {}: the parent {parent:?} of node {name:?} is missing from the node column; \
                 add a row for it, or leave the parent empty if {name:?} is the root",
                row.line
            )
        }),
    };
    rows.iter().zip(names).map(parent).collect()
}

/// A row's compute and transmit times, and its data.
fn costs(
    table: &Table,
    row: &Row,
    ([compute, transmit], data): ([usize; 2], Option<usize>),
    is_root: bool,
) -> anyhow::Result<([f64; 2], u64)> {
    let line = row.line;
    let amount = |column, default: Option<f64>| {
        let name = table.header().cell(column);
        let value = match default {
            Some(default) if row.cell(column).is_empty() => default,
            _ => table.number(row, column)?,
        };
        ensure!(value >= 0.0, "line {line}: {name} is negative ({value}); give 0 or more");
        Ok(value)
    };
    let times = [amount(compute, None)?, amount(transmit, is_root.then_some(0.0))?];
    let data = data.map_or(Ok(1.0), |data| amount(data, Some(1.0)))?;
    ensure!(data.fract() == 0.0, "line {line}: data is {data}; give a whole number of units");
    Ok((times, data as u64))
}

/// The decimal places that `time` needs.
fn decimals(time: f64) -> i32 {
    let places = time.to_string().split_once('.').map_or(0, |(_, places)| places.len());
    (places as i32).min(MAX_DECIMALS)
}

fn explain(error: TreeError, rows: &[Row], names: &[String]) -> anyhow::Error {
    let place = |node: usize| format!("{:?} (line {})", names[node], rows[node].line);
    match error {
        TreeError::TwoRoots(first, second) => anyhow!(
            "line {}: there are two roots, {:?} and {}; give one of them a parent",
            rows[second].line,
            names[second],
            place(first),
        ),
        TreeError::Cycle(nodes) => {
            let mut path: Vec<_> = nodes.iter().take(CYCLE_SHOWN).map(|&node| place(node)).collect();
            if nodes.len() > CYCLE_SHOWN {
                path.push(format!("{} more", nodes.len() - CYCLE_SHOWN));
            }
            anyhow!(
                "line {}: the parents form a cycle, {} -> {:?}; change one so that they lead to a root, \
                 whose parent is empty",
                rows[nodes[0]].line,
                path.join(" -> "),
                names[nodes[0]],
            )
        }
        TreeError::Empty => anyhow!("there are no nodes below the header; add a row for each"),
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_costs_that_meet_arrive_together() {
        // 0.1 + 0.2 is not 0.3 in binary. `hub` must take the units from `c` and `a` as one batch.
        let text = "node,parent,compute,transmit,data\nroot,,1,\nhub,root,1,1,0\na,hub,1,0.2,0\nb,a,1,0.1\nc,hub,1,0.3";
        let named = NamedTree::parse(text, Columns::All).unwrap();
        let latency = Simulator::new(&named.tree).latency(&[false, true, false, false, false]);
        assert_eq!(named.time(latency), 4.3);
    }

    #[test]
    fn a_heading_may_have_a_unit_but_is_not_passed_over() {
        let parse = |costs| NamedTree::parse(&format!("node,parent,{costs}\nr,,2,0,1\na,r,5,1,10"), Columns::All);
        let [plain, with_units] = ["compute,transmit,data", "Compute (ms),transmit [ms],data (kB)"].map(parse);
        assert_eq!(format!("{:?}", plain.unwrap()), format!("{:?}", with_units.unwrap()));
        for costs in ["compute (s),transmit (ms),data", "compute,transmit,data size"] {
            assert!(parse(costs).unwrap_err().to_string().starts_with("line 1"), "{costs}");
        }
    }

    #[test]
    fn a_fault_in_a_file_is_named_with_its_line() {
        for (rows, message) in [
            ("r,,1,1\na,b,1,1\nb,a,1,1", "line 3: the parents form a cycle, \"a\" (line 3) -> \"b\" (line 4) -> \"a\""),
            ("a,a,1,1", "line 2: the parents form a cycle"),
            ("r,,1,1\n\ns,,1,1", "line 4: there are two roots"),
            ("r,,1,1\na,x,1,1", "line 3: the parent \"x\" of node \"a\" is missing"),
            ("r,,1,1\na,r,1,-2", "line 3: transmit is negative"),
            ("r,,1,1\na,r,,1", "line 3: \"compute\" is empty"),
            ("r,,1,1\nr,r,1,1", "line 3: node \"r\" is already on line 2"),
            ("r,,1,1\na,r,1,1e30", "the costs are too large"),
        ] {
            let error = NamedTree::parse(&format!("node,parent,compute,transmit\n{rows}"), Columns::All).unwrap_err();
            assert!(error.to_string().starts_with(message), "{error}");
        }
    }
}
