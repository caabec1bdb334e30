//! Maps a `DLSafeRule` to the [RDF syntax of SWRL](https://www.w3.org/submissions/SWRL/#5).

use oxigraph::model::{NamedNode, Term};

use super::{Element, Mapper, error_at, name_of, named, operands, rdf};
use crate::model::Result;

fn swrl(name: &str) -> NamedNode {
    named("http://www.w3.org/2003/11/swrl#", name)
}

impl<'a> Mapper<'a> {
    pub(super) fn rule(&mut self, rule: Element<'a>) -> Result<()> {
        let node = self.node(swrl("Imp"))?;
        self.annotate(rule, &node)?;
        for part in operands(rule) {
            let predicate = match name_of(part) {
                "Body" => swrl("body"),
                "Head" => swrl("head"),
                _ => return Err(error_at(part, "is neither the `Body` nor the `Head` of its rule")),
            };
            let atoms = operands(part).into_iter().map(|atom| self.atom(atom)).collect::<Result<_>>()?;
            let atoms = self.list(atoms)?;
            self.add(&node, predicate, atoms)?;
        }
        Ok(())
    }

    pub(super) fn variable(&mut self, element: Element<'a>) -> Result<Term> {
        let variable = self.entity(element)?.into();
        self.add(&variable, rdf("type"), swrl("Variable")).map(|()| variable)
    }

    fn atom(&mut self, atom: Element<'a>) -> Result<Term> {
        let operands = operands(atom);
        let (class, roles): (_, &[_]) = match name_of(atom) {
            "BuiltInAtom" => {
                let (node, arguments) = (self.node(swrl("BuiltinAtom"))?, self.list_of(&operands)?);
                self.add(&node, swrl("builtin"), self.entity(atom)?)?;
                return self.add(&node, swrl("arguments"), arguments).map(|()| node);
            }
            "ClassAtom" => ("ClassAtom", &["classPredicate", "argument1"]),
            "DataRangeAtom" => ("DataRangeAtom", &["dataRange", "argument1"]),
            "ObjectPropertyAtom" => ("IndividualPropertyAtom", &["propertyPredicate", "argument1", "argument2"]),
            "DataPropertyAtom" => ("DatavaluedPropertyAtom", &["propertyPredicate", "argument1", "argument2"]),
            class @ ("SameIndividualAtom" | "DifferentIndividualsAtom") => (class, &["argument1", "argument2"]),
            _ => return Err(error_at(atom, "is no atom of a rule")),
        };
        if operands.len() != roles.len() {
            return Err(error_at(
                atom,
                format_args!("has {} elements in it, and needs {}", operands.len(), roles.len()),
            ));
        }
        let node = self.node(swrl(class))?;
        for (role, operand) in roles.iter().zip(self.terms(&operands)?) {
            self.add(&node, swrl(role), operand)?;
        }
        Ok(node)
    }
}
